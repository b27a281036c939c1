#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Collections.Generic;
    using System.Runtime.ExceptionServices;
    using System.Threading;
    using System.Threading.Tasks;

    /// <summary>Work that the network's threads leave for the game's thread, in order.</summary>
    sealed class Inbox
    {
        const int BytesInAnItem = 200;

        readonly object gate = new object();
        readonly long capacity;
        List<Action> items = new List<Action>(), taken = new List<Action>();
        TaskCompletionSource<bool>? emptied;
        long size;
        bool isClosed;

        public Inbox(long capacity) => this.capacity = capacity;

        /// <summary>A producer with no bound of its own must await <see cref="Room"/> between two items.</summary>
        public void Post(Action item, long bytes = 0)
        {
            lock (gate)
            {
                if (isClosed) return;
                items.Add(item);
                size += bytes + BytesInAnItem;
                Monitor.Pulse(gate);
            }
        }

        public Task Room()
        {
            lock (gate)
            {
                if (size < capacity || isClosed) return Task.CompletedTask;
                return (emptied ??= new TaskCompletionSource<bool>(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
            }
        }

        /// <summary>Everything so far. The caller clears the list before it calls again.</summary>
        public List<Action> Take()
        {
            lock (gate)
            {
                (items, taken, size) = (taken, items, 0);
                emptied?.SetResult(true);
                emptied = null;
                return taken;
            }
        }

        public void WaitForItem(TimeSpan timeout)
        {
            lock (gate)
            {
                if (items.Count == 0) Monitor.Wait(gate, timeout);
            }
        }

        /// <summary>From now on it drops what it is given.</summary>
        public void Close()
        {
            lock (gate)
            {
                isClosed = true;
                items.Clear();
                emptied?.SetResult(true);
                emptied = null;
            }
        }
    }

    /// <summary>Calls the game's handlers. What one throws is kept until the poll ends, so that no event is lost.</summary>
    sealed class Handlers
    {
        readonly List<Exception> errors = new List<Exception>();
        // Listing an event's subscribers allocates, and one event is raised many times in a row.
        Delegate? listed;
        Delegate[] subscribers = Array.Empty<Delegate>();

        public bool IsClosed { get; set; }

        /// <summary>For one of the client's own items, or a reply's callback.</summary>
        public void Run(Action action)
        {
            if (IsClosed) return;
            try { action(); }
            catch (Exception error) { errors.Add(error); }
        }

        public void Raise(Action? handler)
        {
            if (handler == null) return;
            foreach (Delegate subscriber in Subscribers(handler)) Run((Action)subscriber);
        }

        public void Raise<T>(Action<T>? handler, T argument)
        {
            if (handler == null) return;
            foreach (Delegate subscriber in Subscribers(handler))
            {
                if (IsClosed) return;
                try { ((Action<T>)subscriber)(argument); }
                catch (Exception error) { errors.Add(error); }
            }
        }

        Delegate[] Subscribers(Delegate handler)
        {
            if (!ReferenceEquals(handler, listed)) (listed, subscribers) = (handler, handler.GetInvocationList());
            return subscribers;
        }

        public void Keep(Exception error) => errors.Add(error);

        public void Withdraw(Exception error) => errors.Remove(error);

        public void ThrowKept()
        {
            if (errors.Count == 0) return;
            Exception[] kept = errors.ToArray();
            errors.Clear();
            if (kept.Length == 1) ExceptionDispatchInfo.Capture(kept[0]).Throw();
            throw new AggregateException(kept);
        }
    }
}
