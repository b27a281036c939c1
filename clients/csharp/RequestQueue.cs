#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Collections.Generic;
    using System.Diagnostics;
    using System.Threading;
    using System.Threading.Tasks;

    /// <summary>
    /// The requests that have no response yet. The server orders those on the socket, but not those over HTTP, so an
    /// HTTP request goes alone: after every earlier response, and before any later request.
    /// </summary>
    sealed class RequestQueue
    {
        const int MostInFlight = 64;

        readonly object gate = new object();
        readonly LinkedList<Request> unsent = new LinkedList<Request>();
        readonly List<Request> onSocket = new List<Request>(), inDialogue = new List<Request>();
        readonly SemaphoreSlim changed = new SemaphoreSlim(0);
        readonly Stopwatch stopwatch = Stopwatch.StartNew();
        readonly Inbox inbox;
        Request? overHttp;

        public RequestQueue(Inbox inbox) => this.inbox = inbox;

        public TimeSpan Now => stopwatch.Elapsed;

        public bool AwaitsSocket
        {
            get { lock (gate) return onSocket.Count > 0; }
        }

        public bool AwaitsSubscription
        {
            get { lock (gate) return onSocket.Exists(it => it.Subscription != null); }
        }

        public Request? OldestOnSocket
        {
            get { lock (gate) return onSocket.Count > 0 ? onSocket[0] : null; }
        }

        void Signal()
        {
            if (changed.CurrentCount == 0) changed.Release();
            Monitor.PulseAll(gate);
        }

        public void Add(Request request)
        {
            lock (gate)
            {
                request.MadeAt = Now;
                unsent.AddLast(request);
                Signal();
            }
        }

        /// <summary>Waits until the next request may be sent.</summary>
        public async Task<Request> Next(CancellationToken token)
        {
            while (true)
            {
                token.ThrowIfCancellationRequested();
                lock (gate)
                {
                    Request? next = overHttp == null ? unsent.First?.Value : null;
                    if (next != null && onSocket.Count < (next.Method == null ? MostInFlight : 1) && !AwaitsDialogue(next))
                    {
                        unsent.RemoveFirst();
                        next.WasSent = true;
                        if (next.Method == null) onSocket.Add(next);
                        else if (next.Conversation == null) overHttp = next;
                        else inDialogue.Add(next);
                        Monitor.PulseAll(gate);
                        return next;
                    }
                }
                await changed.WaitAsync(token);
            }
        }

        bool AwaitsDialogue(Request request) => (request.IsLoad || request.Forgotten != null) && inDialogue.Exists(request.Undoes);

        public Request? FindOnSocket(long id)
        {
            lock (gate) return onSocket.Find(it => it.Id == id);
        }

        public void Finish(Request request, Response response)
        {
            lock (gate)
            {
                if (overHttp == request) overHttp = null;
                (request.Conversation == null ? onSocket : inDialogue).Remove(request);
                inbox.Post(() => request.OnDone(response));
                Signal();
            }
        }

        /// <summary>When the socket has closed: its requests are the first to be sent on the next.</summary>
        public void Requeue()
        {
            lock (gate)
            {
                for (int i = onSocket.Count - 1; i >= 0; i--) unsent.AddFirst(onSocket[i]);
                onSocket.Clear();
            }
        }

        /// <summary>Fails each waiting request for which <paramref name="errorFor"/> gives an error.</summary>
        public void Fail(Func<Request, EnlivenException?> errorFor)
        {
            lock (gate)
            {
                for (LinkedListNode<Request>? node = unsent.First, next; node != null; node = next)
                {
                    next = node.Next;
                    if (!(errorFor(node.Value) is EnlivenException error)) continue;
                    unsent.Remove(node);
                    Finish(node.Value, error);
                }
            }
        }

        public void WaitUntilEmpty(TimeSpan timeout, Func<bool> isHopeless)
        {
            TimeSpan end = Now + timeout;
            lock (gate)
            {
                while ((unsent.Count > 0 || onSocket.Count > 0 || overHttp != null) && Now < end && !isHopeless())
                    Monitor.Wait(gate, 20);
            }
        }
    }
}
