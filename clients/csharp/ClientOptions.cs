#nullable enable
namespace Enliven
{
    using System;

    /// <summary>A client's timeouts and bounds. It reads them once, when it is made.</summary>
    public sealed class ClientOptions
    {
        /// <summary>How long a request waits for a server that can't be reached, before it fails.</summary>
        public TimeSpan Patience { get; set; } = TimeSpan.FromSeconds(30);
        /// <summary>How long to wait for a response, such as a model's next sentence.</summary>
        public TimeSpan ResponseTimeout { get; set; } = TimeSpan.FromSeconds(90);
        /// <summary>How long a handshake or a subscription may be silent, before the client connects again.</summary>
        public TimeSpan SilenceTimeout { get; set; } = TimeSpan.FromSeconds(10);
        /// <summary>Positions are drawn one tick and this long behind the server. Make it exceed the network's jitter.</summary>
        public TimeSpan RenderDelay { get; set; } = TimeSpan.FromSeconds(0.05);
        /// <summary>The most requests whose replies haven't been polled. One more throws.</summary>
        public int MaxPendingRequests { get; set; } = 20_000;
        /// <summary>The most bytes in those requests, unless there is only one.</summary>
        public long MaxPendingBytes { get; set; } = 128 << 20;
        /// <summary>With this much received and not yet polled, the client stops reading.</summary>
        public long MaxUnpolledBytes { get; set; } = 8 << 20;

        internal ClientOptions CheckedCopy()
        {
            foreach (TimeSpan time in new[] { Patience, ResponseTimeout, SilenceTimeout })
            {
                if (time <= TimeSpan.Zero || time > TimeSpan.FromDays(1))
                    throw new ArgumentException("Patience and the timeouts must be more than zero, and at most a day.");
            }
            if (RenderDelay < TimeSpan.Zero) throw new ArgumentException("RenderDelay can't be negative.");
            if (MaxPendingRequests < 1 || MaxPendingBytes < 1 || MaxUnpolledBytes < 1)
                throw new ArgumentException("MaxPendingRequests, MaxPendingBytes and MaxUnpolledBytes must be at least 1.");
            return (ClientOptions)MemberwiseClone();
        }
    }
}
