#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Net.Http;
    using System.Threading;

    /// <summary>A request as it is sent, and sent again: its bytes and its idempotency key never change.</summary>
    sealed class Request
    {
        /// <summary>The id of a subscription that the client itself repeats.</summary>
        public const int ResumeId = 0;

        static int count;

        readonly Guid key = Guid.NewGuid();

        public readonly int Id = 1 + (int)((uint)Interlocked.Increment(ref count) % int.MaxValue);
        public byte[]? Body;
        public bool IsBinary;
        /// <summary>Null for a request on the socket.</summary>
        public HttpMethod? Method;
        public string Path = "";
        /// <summary>For a subscription, the fields with which to resume it.</summary>
        public JsonData? Subscription;
        /// <summary>For dialogue, the NPC and the player. Only that pair's later lines, and what undoes it, wait for it.</summary>
        public (string Npc, string Player)? Conversation;
        public bool IsLoad;
        /// <summary>The player whom it makes the NPCs forget.</summary>
        public string? Forgotten;
        /// <summary>These two run inside Poll.</summary>
        public Action<Response> OnDone = _ => { };
        public Action<JsonData>? OnSentence;

        /// <summary>By the connection's stopwatch.</summary>
        public TimeSpan MadeAt;
        public bool WasSent;
        /// <summary>For an HTTP request, the id of the game that was connected when its turn came.</summary>
        public string? Game;

        public string Key => key.ToString("N");

        /// <summary>Whether it undoes that line of dialogue, and so mustn't overtake it.</summary>
        public bool Undoes(Request line) => IsLoad || Forgotten == line.Conversation!.Value.Player;

        public static Request Socket(string type, JsonData fields)
        {
            var request = new Request();
            request.Body = JsonWriter.Bytes(fields.Copy().With("type", type).With("id", request.Id).With("key", request.Key));
            return request;
        }

        public static Request Subscribe(JsonData fields)
        {
            Request request = Socket("subscribe", fields);
            request.Subscription = fields;
            return request;
        }

        /// <summary>Writes the id and the key into the frame's header.</summary>
        public static Request Packed(byte[] frame)
        {
            var request = new Request { Body = frame, IsBinary = true };
            BitConverter.GetBytes(request.Id).CopyTo(frame, 4);
            request.key.ToByteArray().CopyTo(frame, 16);
            return request;
        }

        public static Request Http(string method, string path, JsonData? body = null)
        {
            if (!path.StartsWith("/", StringComparison.Ordinal))
                throw new ArgumentException($"A path begins with /, as in /v1/status, unlike \"{path}\".");
            byte[]? bytes = body == null ? null : JsonWriter.Bytes(body);
            return new Request { Method = new HttpMethod(method.ToUpperInvariant()), Path = path, Body = bytes };
        }

        public static Request Load(string path, byte[] save) =>
            new Request { Method = HttpMethod.Put, Path = path, Body = save, IsBinary = true, IsLoad = true };
    }

    /// <summary>How a request ended.</summary>
    sealed class Response
    {
        public JsonData Json = JsonData.Null;
        /// <summary>A body that isn't JSON.</summary>
        public byte[] Bytes = Array.Empty<byte>();
        public EnlivenException? Error;

        public static EnlivenException GameChanged() => new EnlivenException(
            "game_changed", "The server restarted with another game before it responded. Run it with --data to keep the game.");

        public static implicit operator Response(EnlivenException error) => new Response { Error = error };
    }

    /// <summary>Where a server is.</summary>
    sealed class ServerAddress
    {
        // The server splits what it can into smaller messages. This is room for the name tables.
        const int MaxMessage = 16 << 20;

        public readonly string Url;
        public readonly string? Authorization;
        public readonly Uri SocketUri;

        public ServerAddress(string url, string? token)
        {
            if (!Uri.TryCreate(url?.Trim(), UriKind.Absolute, out Uri? uri) || (uri.Scheme != "http" && uri.Scheme != "https"))
                throw new ArgumentException($"A server's URL begins with http:// or https://, unlike \"{url}\".");
            Url = uri.GetLeftPart(UriPartial.Path).TrimEnd('/');
            SocketUri = new Uri($"ws{Url.Substring("http".Length)}/v1/socket?max_message={MaxMessage}");
            token = token?.Trim() ?? "";
            foreach (char letter in token)
            {
                if (letter < ' ' || letter > '~') throw new ArgumentException("A token has only printable ASCII characters.");
            }
            Authorization = token == "" ? null : "Bearer " + token;
        }

        /// <summary>A system proxy would look for such a server on its own machine.</summary>
        public bool IsLocal => SocketUri.IsLoopback;
    }

    static class Backoff
    {
        static readonly Random Jitter = new Random();

        /// <summary>It doubles from 20 ms up to a second, and is jittered so that clients don't return together.</summary>
        public static TimeSpan Delay(int attempt)
        {
            lock (Jitter) return TimeSpan.FromSeconds(Math.Min(1, 0.02 * Math.Pow(2, attempt)) * (0.5 + Jitter.NextDouble() / 2));
        }
    }
}
