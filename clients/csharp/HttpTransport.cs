#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Collections.Generic;
    using System.Diagnostics;
    using System.IO;
    using System.Net;
    using System.Net.Http;
    using System.Net.Http.Headers;
    using System.Threading;
    using System.Threading.Tasks;

    /// <summary>Sends HTTP requests, again under the same key while the server is away or busy.</summary>
    sealed class HttpTransport : IDisposable
    {
        const int MostConnections = 64, LongestStream = 4 << 20;

        readonly HttpClient direct = NewClient(false), proxied = NewClient(true);
        readonly Func<ServerAddress> address;
        readonly ClientOptions options;
        readonly Inbox inbox;
        readonly CancellationToken closing;

        public HttpTransport(Func<ServerAddress> address, ClientOptions options, Inbox inbox, CancellationToken closing) =>
            (this.address, this.options, this.inbox, this.closing) = (address, options, inbox, closing);

        static HttpClient NewClient(bool useProxy) =>
            new HttpClient(new HttpClientHandler { UseProxy = useProxy, UseCookies = false, AllowAutoRedirect = false })
            {
                Timeout = Timeout.InfiniteTimeSpan,
            };

        public void Dispose()
        {
            direct.Dispose();
            proxied.Dispose();
        }

        /// <summary>It never throws: a failure is the response's error.</summary>
        public async Task<Response> Send(Request request, bool hasWaited)
        {
            var sentences = new SentenceRelay(request, inbox);
            Stopwatch? failing = null;
            bool mayHaveRestarted = hasWaited;
            for (int attempt = 0; ; attempt++)
            {
                ServerAddress server = address();
                Response? obstacle = mayHaveRestarted ? await CheckGame(request, server) : null;
                Response response = obstacle ?? await SendOnce(request, server, sentences, options.ResponseTimeout);
                // A check before each attempt would use up the rate that the request is waiting for.
                mayHaveRestarted = obstacle != null || response.Error?.Status != 429;
                bool mayPass = response.Error is { Code: "unreachable" } or { Status: 429 or 503 };
                if (!mayPass || closing.IsCancellationRequested) return response;
                if ((failing ??= Stopwatch.StartNew()).Elapsed > options.Patience) return response;
                await Task.Delay(Backoff.Delay(attempt));
            }
        }

        /// <summary>A failed WebSocket handshake doesn't tell why, so this asks over HTTP.</summary>
        public async Task<EnlivenException?> FindRefusal()
        {
            Response response = await GetStatus(address(), options.SilenceTimeout);
            return response.Error is { Status: 401 or 403 or 404 } ? response.Error : null;
        }

        /// <summary>Null if the server still has the request's game. The socket's hello might tell too late.</summary>
        async Task<Response?> CheckGame(Request request, ServerAddress server)
        {
            Response status = await GetStatus(server, options.ResponseTimeout);
            if (status.Error != null) return status;
            JsonData game = status.Json.Kind == JsonKind.Object ? status.Json["game"] : JsonData.Null;
            if (game.Kind == JsonKind.String && game.AsText() == request.Game) return null;
            return Response.GameChanged();
        }

        Task<Response> GetStatus(ServerAddress server, TimeSpan patience)
        {
            Request request = Request.Http("GET", "/v1/status");
            return SendOnce(request, server, new SentenceRelay(request, inbox), patience);
        }

        async Task<Response> SendOnce(Request request, ServerAddress server, SentenceRelay sentences, TimeSpan patience)
        {
            using var timeout = CancellationTokenSource.CreateLinkedTokenSource(closing);
            timeout.CancelAfter(patience);
            try
            {
                using HttpRequestMessage message = Build(request, server);
                HttpClient client = server.IsLocal ? direct : proxied;
                using HttpResponseMessage response = await client.SendAsync(message, HttpCompletionOption.ResponseHeadersRead, timeout.Token);
                // Mono's streams ignore a cancellation token.
                using CancellationTokenRegistration abort = timeout.Token.Register(response.Dispose);
                string? type = response.Content.Headers.ContentType?.MediaType;
                if (response.IsSuccessStatusCode && type == "text/event-stream")
                    return await ReadEvents(await response.Content.ReadAsStreamAsync(), sentences, timeout);

                var body = new MemoryStream();
                await (await response.Content.ReadAsStreamAsync()).CopyToAsync(body, 1 << 16, timeout.Token);
                if (body.Length < response.Content.Headers.ContentLength) throw new IOException("The response was cut short.");
                bool isJson = type == "application/json" && body.Length > 0;
                JsonData json = isJson ? JsonData.Parse(body.ToArray()) : JsonData.Null;
                if (!response.IsSuccessStatusCode) return new EnlivenException((int)response.StatusCode, json);
                return isJson ? new Response { Json = json } : new Response { Bytes = body.ToArray() };
            }
            catch (Exception) when (timeout.IsCancellationRequested)
            {
                return new EnlivenException("timeout", $"{request.Path} got no response for {patience.TotalSeconds} s.", true);
            }
            catch (Exception error) when (error is FormatException or InvalidCastException)
            {
                return new EnlivenException("protocol", $"The response couldn't be read: {error.Message}", true, error);
            }
            catch (Exception error)
            {
                return new EnlivenException("unreachable", $"{server.Url} can't be reached: {error.GetBaseException().Message}", true, error);
            }
        }

        static HttpRequestMessage Build(Request request, ServerAddress server)
        {
            var uri = new Uri(server.Url + request.Path);
#pragma warning disable SYSLIB0014 // Mono allows two connections by default, which two slow answers would fill.
            ServicePointManager.FindServicePoint(uri).ConnectionLimit = MostConnections;
#pragma warning restore SYSLIB0014
            var message = new HttpRequestMessage(request.Method!, uri);
            message.Headers.ExpectContinue = false;
            if (server.Authorization != null) message.Headers.TryAddWithoutValidation("Authorization", server.Authorization);
            if (request.Method != HttpMethod.Get) message.Headers.Add("Idempotency-Key", request.Key);
            if (request.OnSentence != null) message.Headers.Add("Accept", "text/event-stream");
            if (request.Body == null) return message;
            message.Content = new ByteArrayContent(request.Body);
            message.Content.Headers.ContentType = new MediaTypeHeaderValue(request.IsBinary ? "application/octet-stream" : "application/json");
            return message;
        }

        /// <summary>Reads server-sent events.</summary>
        async Task<Response> ReadEvents(Stream stream, SentenceRelay sentences, CancellationTokenSource timeout)
        {
            var buffer = new byte[4096];
            var line = new MemoryStream();
            string name = "", data = "";
            int total = 0, count;
            sentences.StartOver();
            while ((count = await stream.ReadAsync(buffer, 0, buffer.Length, timeout.Token)) > 0)
            {
                if ((total += count) > LongestStream) throw new FormatException($"The stream has over {LongestStream} bytes.");
                for (int i = 0; i < count; i++)
                {
                    if (buffer[i] != '\n')
                    {
                        line.WriteByte(buffer[i]);
                        continue;
                    }
                    string text = JsonWriter.Utf8.GetString(line.GetBuffer(), 0, (int)line.Length).TrimEnd('\r');
                    line.SetLength(0);
                    if (text.StartsWith("event:", StringComparison.Ordinal)) name = text.Substring("event:".Length).Trim();
                    if (text.StartsWith("data:", StringComparison.Ordinal)) data += text.Substring("data:".Length) + "\n";
                    if (text != "") continue;

                    if (name == "reply")
                    {
                        sentences.End();
                        return new Response { Json = JsonData.Parse(data) };
                    }
                    if (name == "error") return ErrorIn(JsonData.Parse(data));
                    if (name == "sentence")
                    {
                        timeout.CancelAfter(options.ResponseTimeout);
                        sentences.Add(JsonData.Parse(data));
                    }
                    (name, data) = ("", "");
                }
            }
            throw new IOException("The stream ended before its reply.");
        }

        static EnlivenException ErrorIn(JsonData error) => new EnlivenException(error["status"].AsInt(), error);

        /// <summary>Passes a line's sentences to the game once each, though a repeated request streams them again.</summary>
        sealed class SentenceRelay
        {
            readonly List<JsonData> shown = new List<JsonData>();
            readonly Request request;
            readonly Inbox inbox;
            int next;

            public SentenceRelay(Request request, Inbox inbox) => (this.request, this.inbox) = (request, inbox);

            public void StartOver() => next = 0;

            public void Add(JsonData sentence)
            {
                if (sentence["cancelled"].AsBool())
                {
                    TakeBack(0);
                    return;
                }
                // After a crash the model is asked again, and may say something else.
                if (next < shown.Count && shown[next]["text"].AsString() != sentence["text"].AsString()) TakeBack(next);
                if (next++ < shown.Count) return;
                shown.Add(sentence);
                Post(sentence);
            }

            /// <summary>The answer to a repeat may stop short of what was shown.</summary>
            public void End()
            {
                if (next < shown.Count) TakeBack(next);
            }

            void TakeBack(int kept)
            {
                if (shown.Count > 0) Post(new JsonData { ["cancelled"] = true });
                shown.RemoveRange(next = kept, shown.Count - kept);
                shown.ForEach(Post);
            }

            void Post(JsonData sentence) => inbox.Post(() => request.OnSentence?.Invoke(sentence));
        }
    }
}
