#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Collections.Generic;
    using System.IO;
    using System.Net.WebSockets;
    using System.Threading;
    using System.Threading.Tasks;

    /// <summary>
    /// The WebSocket, on the thread pool. It reconnects, resumes the subscription from its cursor and sends unanswered
    /// requests again. It touches the client only from items that it posts to the inbox.
    /// </summary>
    sealed class Connection
    {
        const int Protocol = 1, LongestMessage = 64 << 20;

        readonly EnlivenClient client;
        readonly ClientOptions options;
        readonly Inbox inbox;
        readonly RequestQueue requests;
        readonly HttpTransport http;
        readonly MessageReader reader;
        readonly CancellationTokenSource closing = new CancellationTokenSource();
        readonly Dictionary<(string, string), Task> conversations = new Dictionary<(string, string), Task>();
        volatile ServerAddress address;
        volatile Link? link;
        volatile bool isDown;
        // Completes a load, which is done when the next connection has brought the loaded state.
        Action? finishLoad;
        byte[] buffer = new byte[1 << 16];

        /// <summary>One socket, from its handshake until it is lost.</summary>
        sealed class Link
        {
            public readonly ClientWebSocket Socket = new ClientWebSocket();
            public readonly CancellationTokenSource Lost = new CancellationTokenSource();
            /// <summary>A load that had been done before the handshake.</summary>
            public Action? FinishLoad;
            /// <summary>When the silence began, in the stopwatch's ticks.</summary>
            public long HeardAt;
            public Exception? Cause;
            public volatile bool IsOpen, IsHeldUp;

            public void Drop(Exception cause)
            {
                if (Interlocked.CompareExchange(ref Cause, cause, null) != null) return;
                Lost.Cancel();
                Socket.Abort();
            }
        }

        public Connection(EnlivenClient client, ServerAddress address, ClientOptions options, Inbox inbox)
        {
            (this.client, this.address, this.options, this.inbox) = (client, address, options, inbox);
            requests = new RequestQueue(inbox);
            http = new HttpTransport(() => this.address, options, inbox, closing.Token);
            reader = new MessageReader(client, inbox, requests);
            Task.Run(Run);
        }

        public void Enqueue(Request request) => requests.Add(request);

        public void Redirect(ServerAddress to)
        {
            address = to;
            link?.Drop(new IOException("The client was redirected."));
        }

        public void Close(TimeSpan timeout)
        {
            requests.WaitUntilEmpty(timeout, () => isDown);
            closing.Cancel();
            link?.Drop(new IOException("The client was disposed."));
            http.Dispose();
        }

        async Task Run()
        {
            TimeSpan downSince = requests.Now;
            for (int attempt = 0; !closing.IsCancellationRequested; attempt++)
            {
                var current = new Link { HeardAt = requests.Now.Ticks };
                link = current;
                current.FinishLoad = Interlocked.CompareExchange(ref finishLoad, null, null);
                ServerAddress server = address;
                TimeSpan began = requests.Now;
                await Serve(current, server);
                if (closing.IsCancellationRequested) return;

                EnlivenException error = await Explain(current, server);
                if (current.IsOpen)
                {
                    downSince = requests.Now;
                    // A server that accepts connections only to drop them is backed off from too.
                    if (downSince - began > TimeSpan.FromSeconds(1)) attempt = 0;
                }
                if (current.IsOpen || !isDown) inbox.Post(() => client.OnDisconnected(error));
                isDown = true;
                GiveUp(error, current.IsOpen, hasWaited: requests.Now - downSince > options.Patience);
                await inbox.Room();
                await Task.Delay(Backoff.Delay(attempt));
            }
        }

        async Task<EnlivenException> Explain(Link lost, ServerAddress server)
        {
            Exception cause = lost.Cause!;
            if (cause is EnlivenException known) return known;
            if (!lost.IsOpen && cause is WebSocketException && await http.FindRefusal() is EnlivenException refusal) return refusal;
            return new EnlivenException("unreachable", $"{server.Url} can't be reached: {cause.GetBaseException().Message}", false, cause);
        }

        /// <summary>Fails the requests that another attempt won't help, and those that have waited long enough.</summary>
        void GiveUp(EnlivenException error, bool wasOpen, bool hasWaited)
        {
            bool isPassing = error.Code == "unreachable";
            TimeSpan oldest = requests.Now - options.Patience;
            requests.Fail(it =>
            {
                bool fails = isPassing ? hasWaited && it.MadeAt < oldest : !wasOpen || it.WasSent;
                if (!fails) return null;
                return error.Status != 0 && !it.WasSent ? error : new EnlivenException(error.Code, error.Message, it.WasSent, error.InnerException);
            });
            if (hasWaited || !isPassing) FinishLoad(Volatile.Read(ref finishLoad));
        }

        void FinishLoad(Action? finish)
        {
            if (finish != null && Interlocked.CompareExchange(ref finishLoad, null, finish) == finish) finish();
        }

        async Task Serve(Link current, ServerAddress server)
        {
            Task watching = Watch(current), sending = Task.CompletedTask;
            ClientWebSocket socket = current.Socket;
            try
            {
                socket.Options.AddSubProtocol("enliven.v1");
                if (server.Authorization != null) socket.Options.SetRequestHeader("Authorization", server.Authorization);
                if (server.IsLocal) socket.Options.Proxy = null;
                Task connecting = socket.ConnectAsync(server.SocketUri, current.Lost.Token);
                // Mono doesn't cancel a handshake that waits for its response, so that one is left behind.
                _ = connecting.ContinueWith(it => it.Exception, TaskScheduler.Default);
                if (await Task.WhenAny(connecting, watching) == watching) throw current.Cause!;
                await connecting;

                (int length, bool isText) = await Receive(current);
                JsonData hello = new JsonReader().Read(buffer, length);
                if (hello["type"].AsString() != "hello" || hello["protocol"].AsInt() != Protocol)
                    throw new FormatException($"this client speaks protocol {Protocol}, and the server doesn't");
                byte[]? resume = reader.Begin(hello, onResumed: () => FinishLoad(current.FinishLoad));
                (current.IsOpen, isDown) = (true, false);
                sending = SendAll(current, resume, hello["game"].AsText(), hello["limits"]["frame"].AsLong());
                while (true)
                {
                    (length, isText) = await Receive(current);
                    if (isText) reader.ReadText(buffer, length);
                    else reader.ReadFrame(buffer, length);
                    Task room = inbox.Room();
                    if (room.IsCompleted) continue;
                    current.IsHeldUp = true;
                    await room;
                    Volatile.Write(ref current.HeardAt, requests.Now.Ticks);
                    current.IsHeldUp = false;
                }
            }
            catch (Exception error) when (error is FormatException or InvalidCastException or OverflowException or ArgumentException)
            {
                // From the same cursor, the same message would come again.
                reader.ForgetCursor();
                current.Drop(new EnlivenException("protocol", $"A message couldn't be read: {error.Message}", false, error));
            }
            catch (Exception error)
            {
                current.Drop(error);
            }
            await Task.WhenAll(watching, sending);
            socket.Dispose();
            requests.Requeue();
        }

        /// <summary>Receives one message into the buffer.</summary>
        async Task<(int Length, bool IsText)> Receive(Link current)
        {
            WebSocketReceiveResult part;
            int received = 0;
            do
            {
                if (received >= LongestMessage) throw new FormatException($"it has over {LongestMessage} bytes");
                if (received == buffer.Length) Array.Resize(ref buffer, 2 * received);
                part = await current.Socket.ReceiveAsync(new ArraySegment<byte>(buffer, received, buffer.Length - received), current.Lost.Token);
                Volatile.Write(ref current.HeardAt, requests.Now.Ticks);
                received += part.Count;
            } while (!part.EndOfMessage && part.MessageType != WebSocketMessageType.Close);
            if (part.MessageType != WebSocketMessageType.Close) return (received, part.MessageType == WebSocketMessageType.Text);

            int code = (int)(part.CloseStatus ?? WebSocketCloseStatus.Empty);
            string message = $"The server closed the socket with {code}. {part.CloseStatusDescription}".TrimEnd();
            // The same requests would get the same answer.
            if (code is 1002 or 1007 or 1009) throw new EnlivenException("protocol", message);
            throw new IOException(message);
        }

        /// <summary>Drops a connection that has died without closing.</summary>
        async Task Watch(Link current)
        {
            TimeSpan period = TimeSpan.FromSeconds(Math.Min(0.5, options.SilenceTimeout.TotalSeconds / 4));
            try
            {
                while (true)
                {
                    await Task.Delay(period, current.Lost.Token);
                    if (closing.IsCancellationRequested) throw new IOException("The client was disposed.");
                    bool expectsTicks = !current.IsOpen || reader.IsSubscribed;
                    if (current.IsHeldUp || !(expectsTicks || requests.AwaitsSocket)) Volatile.Write(ref current.HeardAt, requests.Now.Ticks);
                    TimeSpan most = expectsTicks ? options.SilenceTimeout : options.ResponseTimeout;
                    if (requests.Now.Ticks - Volatile.Read(ref current.HeardAt) > most.Ticks)
                        throw new TimeoutException($"The server has said nothing for {most.TotalSeconds} s.");
                }
            }
            catch (Exception error)
            {
                current.Drop(error);
            }
        }

        async Task SendAll(Link current, byte[]? resume, string game, long frameLimit)
        {
            CancellationToken token = current.Lost.Token;
            Task Send(byte[] bytes, bool isBinary) => current.Socket.SendAsync(
                new ArraySegment<byte>(bytes), isBinary ? WebSocketMessageType.Binary : WebSocketMessageType.Text, true, token);
            try
            {
                if (resume != null) await Send(resume, false);
                while (true)
                {
                    Request request = await requests.Next(token);
                    request.Game = game;
                    if (request.Conversation != null) Converse(request, request.Conversation.Value);
                    else if (request.Method != null) _ = SendOverHttp(request, hasWaited: false);
                    else if (request.Body!.Length <= frameLimit) await Send(request.Body, request.IsBinary);
                    else requests.Finish(request, TooLarge(request.Body.Length, frameLimit));
                }
            }
            catch (Exception error)
            {
                current.Drop(error);
            }
        }

        // The server would hang up, perhaps before it could say why, and the request would be repeated.
        static EnlivenException TooLarge(int size, long limit) => new EnlivenException(
            413, new JsonData { ["error"] = "limit", ["message"] = $"The request has {size} bytes, and the server takes {limit}." });

        async Task SendOverHttp(Request request, bool hasWaited)
        {
            Response response = await http.Send(request, hasWaited);
            if (!request.IsLoad || response.Error != null)
            {
                requests.Finish(request, response);
                return;
            }
            Interlocked.Exchange(ref finishLoad, () => requests.Finish(request, response));
            link?.Drop(new IOException("A save was loaded."));
        }

        /// <summary>An NPC hears one player's lines in order.</summary>
        void Converse(Request request, (string, string) pair)
        {
            lock (conversations)
            {
                Task earlier = conversations.TryGetValue(pair, out Task? last) ? last : Task.CompletedTask;
                bool waits = !earlier.IsCompleted;
                Task task = conversations[pair] = earlier.ContinueWith(_ => SendOverHttp(request, waits), TaskScheduler.Default).Unwrap();
                task.ContinueWith(_ =>
                {
                    lock (conversations)
                    {
                        if (conversations.TryGetValue(pair, out Task? latest) && latest == task) conversations.Remove(pair);
                    }
                }, TaskScheduler.Default);
            }
        }
    }
}
