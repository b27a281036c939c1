#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;
    using System.Runtime.CompilerServices;
    using Enliven.Internal;

    /// <summary>
    /// The coming response to a request. It completes inside <see cref="EnlivenClient.Poll"/>, so its
    /// callbacks, and the code after an <c>await</c> on it, run on the game's thread.
    /// </summary>
    public class Reply : INotifyCompletion
    {
        readonly EnlivenClient client;
        List<Action>? callbacks;
        EnlivenException? error;
        // Somebody will see an error, so that the client needn't report it.
        bool isWatched;

        internal Reply(EnlivenClient client) => this.client = client;

        public bool IsDone { get; private set; }

        /// <summary>Why the request failed, or null if it succeeded or isn't done.</summary>
        public EnlivenException? Error => error;

        /// <summary>Calls one of the two when it is done. With no <paramref name="failed"/>, an error goes to the client.</summary>
        public void Then(Action succeeded, Action<EnlivenException>? failed = null)
        {
            isWatched |= failed != null;
            WhenDone(() =>
            {
                if (error == null) succeeded();
                else failed?.Invoke(error);
            });
        }

        /// <summary>Polls until it is done. It blocks, so it is for tools, tests and loading screens.</summary>
        /// <exception cref="EnlivenException">The request failed.</exception>
        public void Wait()
        {
            if (!IsDone) client.CheckCanPoll();
            isWatched = true;
            client.PollUntilDone(this);
            GetResult();
        }

        public Reply GetAwaiter() => this;

        public bool IsCompleted => IsDone;

        public void OnCompleted(Action continuation)
        {
            isWatched = true;
            WhenDone(continuation);
        }

        public void GetResult()
        {
            if (!IsDone) throw new InvalidOperationException("The reply hasn't come: await it, or use Then or Wait.");
            if (error == null) return;
            client.Withdraw(error);
            throw error;
        }

        void WhenDone(Action callback)
        {
            if (IsDone) callback();
            else (callbacks ??= new List<Action>(1)).Add(callback);
        }

        internal void Complete(EnlivenException? failure, Handlers handlers)
        {
            (IsDone, error) = (true, failure);
            if (failure != null && !isWatched) client.Report(failure);
            if (callbacks == null) return;
            foreach (Action callback in callbacks) handlers.Run(callback);
            callbacks = null;
        }
    }

    /// <inheritdoc/>
    public sealed class Reply<T> : Reply
    {
        internal T value = default!;

        internal Reply(EnlivenClient client) : base(client) { }

        /// <summary>The result, once it is done. It never blocks.</summary>
        /// <exception cref="EnlivenException">The request failed.</exception>
        public T Result => GetResult();

        /// <inheritdoc cref="Reply.Then"/>
        public void Then(Action<T> succeeded, Action<EnlivenException>? failed = null) =>
            Then(() => succeeded(value), failed);

        /// <inheritdoc cref="Reply.Wait"/>
        public new T Wait()
        {
            base.Wait();
            return value;
        }

        public new Reply<T> GetAwaiter() => this;

        public new T GetResult()
        {
            base.GetResult();
            return value;
        }
    }
}
