#nullable enable
namespace Enliven
{
    // Outside the namespace, these would lose to a game's own global Action or Task.
    using System;
    using System.Collections.Generic;
    using System.Diagnostics;
    using Enliven.Internal;

    /// <summary>
    /// A game's connection to <c>enliven serve</c>. Use it from one thread, and call <see cref="Poll"/> every frame.
    /// </summary>
    /// <remarks>
    /// It connects in the background, and again whenever the connection is lost. Requests return at once, and the
    /// server carries each out once, in the order that they were made.
    /// </remarks>
    public sealed partial class EnlivenClient : IDisposable
    {
        readonly ClientOptions options;
        readonly Inbox inbox;
        readonly Connection connection;
        readonly Handlers handlers = new Handlers();
        readonly Stopwatch stopwatch = Stopwatch.StartNew();
        double lastPoll;
        int pendingRequests, pendingLoads;
        long pendingBytes;
        bool isPolling;

        /// <param name="url">Such as <c>http://127.0.0.1:8000</c>.</param>
        /// <param name="token">The server's token, if it has one.</param>
        /// <param name="options">Timeouts and bounds.</param>
        public EnlivenClient(string url, string? token = null, ClientOptions? options = null)
        {
            var address = new ServerAddress(url, token);
            this.options = (options ?? new ClientOptions()).CheckedCopy();
            Clock = new ServerClock(this.options.RenderDelay);
            inbox = new Inbox(this.options.MaxUnpolledBytes);
            connection = new Connection(this, address, this.options, inbox);
        }

        public bool IsConnected { get; private set; }
        /// <summary>A <see cref="Load"/> is pending, so a request made now goes to the loaded game, whose ids may differ.</summary>
        public bool IsLoading => pendingLoads > 0;

        public event Action? Connected;
        /// <summary>The connection was lost, or the first attempt failed. The client keeps trying.</summary>
        public event Action<EnlivenException>? Disconnected;
        /// <summary>The server couldn't replay what was missed, as after a load. The mirror has its whole state again.</summary>
        public event Action? Resynchronized;
        /// <summary>An error that nothing awaits or handles. With no handler here, <see cref="Poll"/> throws it.</summary>
        public event Action<EnlivenException>? Failed;
        /// <summary>A sentence of a line that an NPC in the scene is about to say. The whole line comes as an event.</summary>
        public event Action<Sentence>? SentenceReceived;

        /// <summary>
        /// Applies what has arrived, raises its events, completes replies, and moves the beings on. It never waits for
        /// the network. If a handler throws, the rest is still delivered, and then Poll throws that exception.
        /// </summary>
        public void Poll()
        {
            Deliver();
            handlers.ThrowKept();
        }

        void Deliver()
        {
            CheckCanPoll();
            isPolling = true;
            List<Action> items = inbox.Take();
            foreach (Action item in items) handlers.Run(item);
            items.Clear();
            isPolling = false;

            double now = stopwatch.Elapsed.TotalSeconds;
            Clock.Advance(now - lastPoll);
            lastPoll = now;
        }

        /// <summary>Goes on with the same game at another address, such as that of a restarted sidecar.</summary>
        public void Redirect(string url, string? token = null) => connection.Redirect(new ServerAddress(url, token));

        /// <summary>Gives the server up to two seconds to take the requests made so far. No callback runs afterwards.</summary>
        public void Dispose()
        {
            if (handlers.IsClosed) return;
            (handlers.IsClosed, IsConnected) = (true, false);
            inbox.Close();
            connection.Close(TimeSpan.FromSeconds(2));
        }

        void CheckOpen()
        {
            if (handlers.IsClosed) throw new ObjectDisposedException(nameof(EnlivenClient));
        }

        internal void CheckCanPoll()
        {
            CheckOpen();
            if (isPolling) throw new InvalidOperationException("Poll and Wait can't be called from a handler: use await or Then.");
        }

        internal void PollUntilDone(Reply reply)
        {
            while (!reply.IsDone)
            {
                inbox.WaitForItem(TimeSpan.FromSeconds(0.1));
                Deliver();
                // The reply's own error goes first, and any other waits for the next poll.
                if (reply.Error == null) handlers.ThrowKept();
            }
        }

        /// <summary>The game has come for an error that the next poll would have thrown.</summary>
        internal void Withdraw(EnlivenException error) => handlers.Withdraw(error);

        internal void Report(EnlivenException error)
        {
            if (Failed == null) handlers.Keep(error);
            else handlers.Raise(Failed, error);
        }

        internal void OnConnected()
        {
            IsConnected = true;
            handlers.Raise(Connected);
        }

        internal void OnDisconnected(EnlivenException cause)
        {
            IsConnected = false;
            handlers.Raise(Disconnected, cause);
        }

        internal void OnResynchronized() => handlers.Raise(Resynchronized);

        internal void OnSentence(Sentence sentence) => handlers.Raise(SentenceReceived, sentence);

        Reply Submit(Request request) => Submit(request, _ => true);

        /// <summary><paramref name="read"/> runs inside Poll.</summary>
        Reply<T> Submit<T>(Request request, Func<Response, T> read)
        {
            CheckOpen();
            int size = request.Body?.Length ?? 0;
            if (pendingRequests >= options.MaxPendingRequests || (pendingRequests > 0 && pendingBytes + size > options.MaxPendingBytes))
            {
                throw new EnlivenException(
                    "queue_full", $"{pendingRequests} requests of {pendingBytes} bytes are pending: call Poll, or send fewer.");
            }
            pendingRequests++;
            pendingBytes += size;
            if (request.IsLoad) pendingLoads++;
            var reply = new Reply<T>(this);
            request.OnDone = response =>
            {
                pendingRequests--;
                pendingBytes -= size;
                if (request.IsLoad) pendingLoads--;
                EnlivenException? error = response.Error;
                try
                {
                    if (error == null) reply.value = read(response);
                }
                catch (Exception cause)
                {
                    error = new EnlivenException("protocol", $"The response couldn't be read: {cause.Message}", true, cause);
                }
                reply.Complete(error, handlers);
            };
            connection.Enqueue(request);
            return reply;
        }
    }
}
