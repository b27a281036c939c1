#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.IO;

    /// <summary>
    /// Turns the server's messages into items for the inbox, and keeps what resuming needs. The inbox drops nothing, so
    /// the cursor is that of the last message posted, whether or not the game has polled it.
    /// </summary>
    sealed class MessageReader
    {
        readonly EnlivenClient client;
        readonly Inbox inbox;
        readonly RequestQueue requests;
        readonly JsonReader json = new JsonReader();
        NameTables names = new NameTables(JsonData.Null);
        StateUpdate? unfinished;
        volatile JsonData? subscription;
        Action onResumed = () => { };
        string? game;
        long? cursor;
        int tickRate;
        // A state has come while a new subscription was unanswered, so the cursor may be either one's.
        bool isCursorAmbiguous;
        bool isResuming;

        public MessageReader(EnlivenClient client, Inbox inbox, RequestQueue requests) =>
            (this.client, this.inbox, this.requests) = (client, inbox, requests);

        public bool IsSubscribed => subscription != null;

        public void ForgetCursor() => cursor = null;

        /// <summary>Starts on a new connection, and returns the request that resumes the subscription, if there is one.</summary>
        public byte[]? Begin(JsonData hello, Action onResumed)
        {
            string id = hello["game"].AsText();
            if (id != game || isCursorAmbiguous) cursor = null;
            if (id != game) requests.Fail(it => it.WasSent && it.Subscription == null ? Response.GameChanged() : null);
            (game, tickRate, names) = (id, hello["tick_rate"].AsInt(), new NameTables(hello));
            (unfinished, isCursorAmbiguous, isResuming, this.onResumed) = (null, false, IsSubscribed, onResumed);
            inbox.Post(() =>
            {
                client.Clock.ReadHello(hello);
                client.OnConnected();
            });
            if (subscription == null)
            {
                onResumed();
                return null;
            }
            JsonData resume = subscription.Copy().With("type", "subscribe").With("id", Request.ResumeId);
            return JsonWriter.Bytes(resume.With("game", game).With("cursor", cursor));
        }

        public void ReadText(byte[] buffer, int length)
        {
            JsonData message = json.Read(buffer, length);
            switch (message["type"].AsString())
            {
                case "events":
                    long tick = message["tick"].AsLong();
                    SceneEventRow[] rows = message["events"].ToArray(it => new SceneEventRow(it, tickRate));
                    cursor = message["cursor"].AsLong();
                    inbox.Post(() => client.ApplySceneEvents(tick, rows), length);
                    break;
                case "state":
                    StateFor(message["reset"].AsBool(), message["tick"].AsLong(), length).Add(message);
                    if (!message["more"].AsBool()) PostState(message["cursor"].AsLong());
                    break;
                case "names":
                    names = new NameTables(message);
                    break;
                case "clock":
                    inbox.Post(() => client.Clock.ReadClock(message), length);
                    break;
                case "left":
                    inbox.Post(() => client.ApplyLeft(message), length);
                    break;
                case "sentence":
                    var sentence = new Sentence(message, message["npc"].AsText(), message["player"].AsString());
                    inbox.Post(() => client.OnSentence(sentence), length);
                    break;
                case "done":
                    Answer(message["id"], new Response { Json = message["result"] });
                    break;
                case "verdicts":
                    Answer(message["id"], new Response { Json = message["verdicts"] });
                    break;
                case "error" when message["error"].AsString() == "draining":
                    throw new IOException("The server is shutting down.");
                case "error":
                    Answer(message["id"], new EnlivenException(message["status"].AsInt(), message));
                    break;
            }
        }

        public void ReadFrame(byte[] buffer, int length)
        {
            var bytes = new byte[length];
            Buffer.BlockCopy(buffer, 0, bytes, 0, length);
            var frame = new Frame(bytes);
            NameTables tables = names;
            switch (frame.Type)
            {
                case Frame.Events:
                    cursor = frame.Cursor;
                    inbox.Post(() => client.ApplyBodyEvents(frame, tables), length);
                    break;
                case Frame.State:
                    StateFor(frame.Resets, frame.Tick, length).Add(frame, tables);
                    if (!frame.HasMore) PostState(frame.Cursor);
                    break;
                case Frame.Layers or Frame.Effects when unfinished != null:
                    unfinished.Details.Add((frame, tables));
                    unfinished.Bytes += length;
                    break;
                case Frame.Layers or Frame.Effects or Frame.Needs:
                    inbox.Post(() => client.ApplyDetails(frame, tables), length);
                    break;
            }
        }

        StateUpdate StateFor(bool resets, long tick, int length)
        {
            if (resets || unfinished == null) unfinished = new StateUpdate(resets, tick, tickRate);
            unfinished.Bytes += length;
            return unfinished;
        }

        void PostState(long stateCursor)
        {
            StateUpdate update = unfinished!;
            (unfinished, cursor) = (null, stateCursor);
            isCursorAmbiguous |= update.Resets && requests.AwaitsSubscription;
            inbox.Post(() => client.Apply(update), update.Bytes);
        }

        void Answer(JsonData id, Response response)
        {
            if (id.IsNull)
            {
                // The server couldn't read a request's id. Responses come in order, so it is the oldest.
                if (requests.OldestOnSocket is Request oldest) Finish(oldest, response);
            }
            else if (id.AsLong() == Request.ResumeId && isResuming)
            {
                Resumed(response);
            }
            else if (requests.FindOnSocket(id.AsLong()) is Request request)
            {
                Finish(request, response);
            }
        }

        void Finish(Request request, Response response)
        {
            requests.Finish(request, response);
            if (request.Subscription == null) return;
            if (response.Error == null) subscription = request.Subscription;
            isCursorAmbiguous &= requests.AwaitsSubscription;
        }

        void Resumed(Response response)
        {
            isResuming = false;
            if (response.Error is EnlivenException error)
            {
                if (error.Status is 429 or 503) throw new IOException(error.Message);
                subscription = null;
                inbox.Post(() => client.Report(error));
            }
            else if (!response.Json["resumed"].AsBool())
            {
                inbox.Post(client.OnResynchronized);
            }
            onResumed();
        }
    }
}
