#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;
    using System.IO;
    using Enliven.Internal;

    // The typed requests. docs/protocol.md and docs/server.md say what the server does with each.
    public sealed partial class EnlivenClient
    {
        // Under a tick at the usual rates, so that every tick is confirmed and no position is a guess.
        const double HeartbeatSeconds = 0.01;

        // Subscriptions. Each replaces the last, and gives those of its needs that no vessel has.

        /// <summary>Mirrors the named beings and all things, and watches those needs.</summary>
        public Reply<string[]> Subscribe(params string[] needs) => SubscribeTo("beings", "named", needs);

        /// <summary>Mirrors the crowd too.</summary>
        public Reply<string[]> SubscribeAll(params string[] needs) => SubscribeTo("beings", "all", needs);

        public Reply<string[]> SubscribeBeings(IEnumerable<BeingRef> beings, params string[] needs) =>
            SubscribeTo("beings", Listed(beings), needs);

        /// <summary>Mirrors the named beings and the things in a circle.</summary>
        public Reply<string[]> SubscribeRegion(Point3 center, float radius, params string[] needs) =>
            SubscribeTo("region", new JsonData { ["x"] = center.X, ["y"] = center.Y, ["radius"] = radius }, needs);

        Reply<string[]> SubscribeTo(string field, JsonData interest, string[] needs)
        {
            var watched = (string[])needs.Clone();
            var fields = new JsonData
            {
                [field] = interest,
                ["format"] = "packed",
                ["needs"] = JsonData.Array(watched, it => it),
                ["heartbeat"] = HeartbeatSeconds,
            };
            return Submit(Request.Subscribe(fields), response =>
            {
                KeepNeeds(watched);
                return response.Json["unknown_needs"].ToArray(it => it.AsText());
            });
        }

        // Beings and things

        /// <summary>Adds a named being. It has no mind until <see cref="SetMind"/> gives it one.</summary>
        public Reply<BeingDetails> Spawn(
            string vessel, string name, Point3 position = default, bool isPlayer = false, bool isMenace = false, string? faction = null)
        {
            var fields = new JsonData
            {
                ["vessel"] = vessel, ["name"] = name, ["position"] = position,
                ["player"] = isPlayer, ["menace"] = isMenace, ["faction"] = faction,
            };
            return Send("spawn", fields, it => new BeingDetails(it));
        }

        /// <summary>Adds beings with no name or position, and gives their ids.</summary>
        public Reply<long[]> SpawnMany(string vessel, int count) =>
            Send("spawn_many", new JsonData { ["vessel"] = vessel, ["count"] = count }, it => it["ids"].ToArray(id => id.AsLong()));

        public Reply Despawn(BeingRef being) => Send("despawn", About(being));

        public Reply DespawnMany(IEnumerable<long> ids) => Send("despawn_many", new JsonData { ["ids"] = JsonData.Array(ids, it => it) });

        public Reply<BeingDetails> GetBeing(BeingRef being) =>
            Submit(Request.Http("GET", Route("beings", being.Name)), it => new BeingDetails(it.Json));

        /// <summary>Makes all of the changes that <c>PATCH /beings/{name}</c> takes, or none.</summary>
        public Reply<BeingDetails> Update(BeingRef being, JsonData changes) =>
            Send("update", changes.Copy().With("being", being.Json), it => new BeingDetails(it));

        /// <param name="being">A named being.</param>
        /// <param name="kind">utility, predator, random, llm, none, or the name of one of the game's minds.</param>
        /// <param name="machine">The name or the config of a MemoirFSM that governs the mind.</param>
        public Reply SetMind(BeingRef being, string kind, JsonData? machine = null) =>
            Http("PUT", Route("beings", being.Name, "mind"), new JsonData { ["kind"] = kind }.With("machine", machine));

        public Reply SetFaction(BeingRef being, string? faction) =>
            Send("set_faction", new JsonData { ["being"] = being.Json, ["faction"] = faction });

        public Reply<Thing> Place(string kind, string? name = null, Point3 position = default, string? holder = null, int count = 1)
        {
            var thing = new JsonData { ["kind"] = kind, ["name"] = name, ["position"] = position, ["holder"] = holder, ["count"] = count };
            return Submit(Request.Http("POST", Route("things"), thing), it => new Thing(it.Json));
        }

        public Reply RemoveThing(string name) => Http("DELETE", Route("things", name));

        // Skills and proposals

        /// <param name="being">A named being.</param>
        /// <param name="skill">The skill's name, such as <c>wander</c>.</param>
        /// <param name="arguments">The skill's arguments.</param>
        /// <param name="callId">It comes back in the event for the skill's end.</param>
        /// <param name="player">For whom the call is made.</param>
        public Reply<SkillResult> Call(BeingRef being, string skill, JsonData? arguments = null, string? callId = null, string? player = null)
        {
            var call = new JsonData { ["being"] = being.Name, ["name"] = skill, ["arguments"] = arguments ?? new JsonData() };
            return Send("call", call.With("call_id", callId).With("player", player), it => new SkillResult(it));
        }

        /// <summary>Calls the skill <c>moveTo</c>.</summary>
        public Reply<SkillResult> MoveTo(BeingRef being, Point3 target, bool run = false, string? callId = null) =>
            Call(being, "moveTo", new JsonData { ["target"] = target, ["speed"] = run ? "run" : "walk" }, callId);

        /// <summary>Calls the skill <c>communicate</c>. This is how a player speaks to an NPC in a scene.</summary>
        public Reply<SkillResult> Communicate(BeingRef speaker, BeingRef listener, string text) =>
            Call(speaker, "communicate", new JsonData { ["targetId"] = listener.Name, ["content"] = text });

        public Reply<Verdict> Propose(BeingRef being, string state, double? seconds = null) =>
            Send("propose", Proposals(new[] { (being, state) }, seconds), it => new Verdict(it[0]));

        /// <summary>Up to 10,000 proposals in one request. The verdicts are in the same order.</summary>
        public Reply<Verdict[]> ProposeMany(IEnumerable<(BeingRef Being, string State)> proposals, double? seconds = null) =>
            Send("propose", Proposals(proposals, seconds), it => it.ToArray(verdict => new Verdict(verdict)));

        // Packed proposals hold states' codes, which a load may change before a request is sent again.
        static JsonData Proposals(IEnumerable<(BeingRef Being, string State)> proposals, double? seconds) => new JsonData
        {
            ["proposals"] = JsonData.Array(proposals, it => About(it.Being).With("state", it.State).With("duration", seconds)),
        };

        // Needs and status effects

        public Reply SetNeed(BeingRef being, string need, double value) => SetNeed(new[] { being }, need, value);

        public Reply SetNeed(IEnumerable<BeingRef> beings, string need, double value) =>
            Send("set_needs", new JsonData { ["beings"] = Listed(beings), ["need"] = need, ["values"] = value });

        /// <summary>Adds to a need, so damage is a negative amount.</summary>
        public Reply ChangeNeed(BeingRef being, string need, double amount) => ChangeNeed(new[] { being }, need, amount);

        public Reply ChangeNeed(IEnumerable<BeingRef> beings, string need, double amount) =>
            Send("change_needs", new JsonData { ["beings"] = Listed(beings), ["need"] = need, ["values"] = amount });

        /// <summary>Adds a stack, for so many seconds or else the effect's own duration.</summary>
        public Reply ApplyEffect(BeingRef being, string effect, double? seconds = null) => ApplyEffect(new[] { being }, effect, seconds);

        public Reply ApplyEffect(IEnumerable<BeingRef> beings, string effect, double? seconds = null) =>
            Send("apply_effect", new JsonData { ["beings"] = Listed(beings), ["effect"] = effect }.With("duration", seconds));

        /// <summary>Ends an effect with all its stacks, and gives whether the being had it.</summary>
        public Reply<bool> RemoveEffect(BeingRef being, string effect) =>
            Send("remove_effect", new JsonData { ["beings"] = JsonData.Array(being.Json), ["effect"] = effect }, it => it["had"][0].AsBool());

        // Positions

        /// <summary>Puts a named being there at once.</summary>
        public Reply SetPosition(BeingRef being, Point3 position) =>
            Send("positions", new JsonData { ["moves"] = JsonData.Array(About(being).With("position", position)) });

        /// <summary>Puts named beings there at once, in one packed frame.</summary>
        public Reply SetPositions(IReadOnlyList<(long Id, Point3 Position)> moves)
        {
            bool hasHeight = false;
            foreach ((long _, Point3 position) in moves) hasHeight |= position.Z != 0;
            var frame = new byte[Frame.HeaderSize + moves.Count * (hasHeight ? 32 : 24)];
            using (var writer = new BinaryWriter(new MemoryStream(frame)))
            {
                writer.Write(new byte[] { 1, Frame.Positions, (byte)(hasHeight ? 1 : 0), 0, 0, 0, 0, 0 });
                writer.Write(moves.Count);
                writer.Seek(Frame.HeaderSize, SeekOrigin.Begin);
                foreach ((long id, Point3 _) in moves) writer.Write(id);
                foreach ((long _, Point3 position) in moves)
                {
                    writer.Write((double)position.X);
                    writer.Write((double)position.Y);
                    if (hasHeight) writer.Write((double)position.Z);
                }
            }
            return Submit(Request.Packed(frame));
        }

        /// <summary>For a game that owns movement: the being has arrived, or can't. <see cref="GameMovement"/> calls it.</summary>
        public Reply ReportArrival(BeingRef being, bool arrived = true) => Send("report", About(being).With("arrived", arrived));

        /// <summary>Gives the points of the path, or null if there is none.</summary>
        public Reply<Point3[]?> FindPath(Point3 start, Point3 end) =>
            Send("path", new JsonData { ["start"] = start, ["end"] = end }, it => it["points"].IsNull ? null : it["points"].ToArray(point => point.AsPoint()));

        // Dialogue

        /// <summary>
        /// Has a player say something to an NPC, which needs no body, and gives the answer. Later requests don't wait for it,
        /// except the pair's later lines, <see cref="Load"/>, and <see cref="Forget"/> for that player.
        /// </summary>
        /// <param name="npc">Any id.</param>
        /// <param name="player">Any id.</param>
        /// <param name="text">What the player says.</param>
        /// <param name="onSentence">It is called inside Poll with each sentence, as the model writes it.</param>
        /// <param name="machine">The name or the config of the NPC's MemoirFSM.</param>
        /// <param name="facts">What the machine's expressions may read of the game.</param>
        public Reply<DialogueReply> Say(
            string npc, string player, string text, Action<Sentence>? onSentence = null, JsonData? machine = null, JsonData? facts = null)
        {
            JsonData body = new JsonData { ["player"] = player, ["text"] = text }.With("machine", machine).With("facts", facts);
            Request request = Request.Http("POST", Route("npcs", npc, "dialogue"), body);
            request.Conversation = (npc, player);
            if (onSentence != null) request.OnSentence = it => onSentence(new Sentence(it, npc, player));
            return Submit(request, it => new DialogueReply(it.Json));
        }

        /// <summary>Fires a condition of a being's MemoirFSM towards a player. If it has no effect, there are no decisions.</summary>
        public Reply<MachineResult> Fire(BeingRef npc, string player, string condition) =>
            Send("fire", new JsonData { ["being"] = npc.Name, ["player"] = player, ["condition"] = condition }, it => new MachineResult(it));

        /// <summary>Puts a player in a party, whose members' talk is shared, or with null in none.</summary>
        public Reply SetParty(BeingRef player, string? party) =>
            Http("PUT", Route("beings", player.Name, "party"), new JsonData { ["party"] = party });

        /// <summary>Makes every NPC forget a player. A purge also erases the player's data from the server's disk.</summary>
        public Reply Forget(string player, bool purge = false)
        {
            Request request = Request.Http("DELETE", Route("players", player) + (purge ? "?purge=true" : ""));
            request.Forgotten = player;
            return Submit(request);
        }

        // Saves and the game's own data

        /// <summary>Gives a save slot's bytes, with all earlier requests in it but unanswered dialogue, and no later ones.</summary>
        public Reply<byte[]> Save(bool withMemories = true) =>
            Submit(Request.Http("GET", Route("snapshot") + (withMemories ? "?memories=true" : "")), it => it.Bytes);

        /// <summary>Replaces the game with a save's, and gives its tick once the mirror has the loaded state.</summary>
        /// <param name="save">What <see cref="Save"/> gave.</param>
        /// <param name="renames">Names that a patch has changed, such as <c>{"needs": {"hunger": "appetite"}}</c>.</param>
        public Reply<long> Load(byte[] save, JsonData? renames = null)
        {
            string query = renames == null ? "" : "?renames=" + Escape(renames.ToString());
            return Submit(Request.Load(Route("snapshot") + query, (byte[])save.Clone()), it => it.Json["tick"].AsLong());
        }

        /// <summary>Gives all of the game's own data, which is saved with the scene.</summary>
        public Reply<JsonData> GetData() => Http("GET", Route("data"));

        public Reply SetData(string key, JsonData? value) => Http("PUT", Route("data", key), value ?? JsonData.Null);

        public Reply DeleteData(string key) => Http("DELETE", Route("data", key));

        // The clock

        public Reply SetPaused(bool paused) => Http("PATCH", Route("clock"), new JsonData { ["paused"] = paused });

        /// <summary>From 0.01 to 100.</summary>
        public Reply SetSpeed(double speed) => Http("PATCH", Route("clock"), new JsonData { ["speed"] = speed });

        /// <summary>Runs ticks in lockstep or while paused, and gives the tick. Their events come before the reply.</summary>
        /// <param name="ticks">How many.</param>
        /// <param name="settleSeconds">How long to wait afterwards for models.</param>
        public Reply<long> Step(int ticks = 1, double settleSeconds = 0) =>
            Send("step", new JsonData { ["ticks"] = ticks, ["settle"] = settleSeconds }, it =>
            {
                long tick = it["tick"].AsLong();
                // After a reconnection this may be a stored response, and the mirror may be elsewhere.
                if (!Clock.IsRunning) Clock.Confirm(tick);
                return tick;
            });

        // Anything else

        /// <summary>Any request of the WebSocket protocol, such as <c>set_door</c>. Gives its <c>result</c>.</summary>
        public Reply<JsonData> Send(string type, JsonData? fields = null)
        {
            if (type == "subscribe") throw new ArgumentException("Use one of the Subscribe methods, which can resume.");
            return Send(type, fields ?? new JsonData(), it => it);
        }

        /// <summary>Any HTTP route that responds with JSON. Make the path with <see cref="Route"/>.</summary>
        public Reply<JsonData> Http(string method, string path, JsonData? body = null) =>
            Submit(Request.Http(method, path, body), it => it.Json);

        /// <summary>The path under <c>/v1</c> with these parts, each percent-encoded.</summary>
        public static string Route(params string[] parts)
        {
            string path = "/v1";
            foreach (string part in parts)
            {
                if (string.IsNullOrEmpty(part) || part == "." || part == "..")
                    throw new ArgumentException($"The name \"{part}\" can't be part of a URL.");
                path += "/" + Escape(part);
            }
            return path;
        }

        // Half a surrogate pair becomes U+FFFD, as in JSON. Mono would throw.
        static string Escape(string text) => Uri.EscapeDataString(JsonWriter.Utf8.GetString(JsonWriter.Utf8.GetBytes(text)));

        Reply<T> Send<T>(string type, JsonData fields, Func<JsonData, T> read) => Submit(Request.Socket(type, fields), it => read(it.Json));

        static JsonData About(BeingRef being) => new JsonData { ["being"] = being.Json };

        static JsonData Listed(IEnumerable<BeingRef> beings) => JsonData.Array(beings, it => it.Json);
    }
}
