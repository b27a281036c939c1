using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using Enliven;

static partial class Program
{
    /// <summary>Prints the mirror at the end, for the test to compare with the server's own account.</summary>
    static void Crash(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0], Token, new ClientOptions { Patience = TimeSpan.FromMinutes(2) });
        var log = new List<string>();
        var states = new Dictionary<(long, string), string>();
        int entered = 0, corners = 0;
        client.Connected += () => log.Add("up");
        client.Disconnected += _ => log.Add("down");
        client.Resynchronized += () => log.Add("resynchronized");
        client.EventReceived += it =>
        {
            if (it.Kind == EventKind.Moved && it.Being.Journey?.Corners.Count > 0) corners++;
            if (it.Kind != EventKind.Entered) return;
            // A lost or repeated event would break the chain.
            if (states.TryGetValue((it.BeingId.Value, it.Layer), out string last)) Equal(it.Previous, last);
            states[(it.BeingId.Value, it.Layer)] = it.State;
            entered++;
        };
        client.SubscribeAll("health");
        client.Spawn("fighter", "rex", new Point3(28.5f, 17.5f));
        client.SetSpeed(10).Wait();

        var drawn = new Dictionary<Being, (double Tick, Point3 Place)>();
        void Draw()
        {
            double tick = client.Clock.RenderTick;
            foreach (Being being in client.Beings)
            {
                if (drawn.TryGetValue(being, out var last))
                {
                    Check(tick >= last.Tick, $"The time went back from {last.Tick} to {tick}.");
                    Near(being.Position, last.Place, (float)(tick - last.Tick) * 8 / 20 + 0.001f);
                }
                drawn[being] = (tick, being.Position);
            }
        }
        Until(client, () => entered > 40, Draw);

        // The server carries these out, but dies before the client hears of that.
        Ask("mute");
        var replies = new List<Reply>();
        for (int i = 0; i < 20; i++) replies.AddRange(new[] { client.ChangeNeed("rex", "gold", 1), client.SpawnMany("crowd", 1) });
        Ask("kill");
        replies.Add(client.Place("rock"));
        replies.Add(client.ChangeNeed("rex", "gold", 100));
        Until(client, () => !client.IsConnected, Draw);
        Check(!replies.Any(it => it.IsDone));
        Ask("restart");
        Until(client, () => replies.All(it => it.IsDone), Draw);

        client.SetSpeed(10);
        long until = client.Clock.Tick + 100;
        Until(client, () => client.Clock.Tick > until, Draw);
        client.SetPaused(true).Wait();
        Settle(client, Draw);
        Equal(Joined(log), "up | down | up");
        Check(corners > 0 && client.Clock.TimeOfDay > TimeSpan.Zero);
        Console.WriteLine(new JsonData
        {
            ["beings"] = JsonData.Array(client.Beings, it => new JsonData
            {
                ["name"] = it.Name, ["state"] = it.State, ["position"] = JsonData.Array(it.Position.X, it.Position.Y),
                ["health"] = it.Needs.TryGetValue("health", out NeedLevel health) ? health.Value : JsonData.Null,
                ["layers"] = JsonData.Array(it.Layers, layer => JsonData.Array(layer.Key, layer.Value.State)),
            }),
            ["things"] = JsonData.Array(client.Things.Values, it => JsonData.Array(it.Name, it.Holder)),
        });
    }

    /// <summary>Behind the proxy, a server with another game takes the first one's place.</summary>
    static void Restart(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0], Token);
        using var direct = new EnlivenClient(arguments[1], Token);
        byte[] save = client.Save().Wait();
        client.Place("pebble").Wait();
        void AwaitThings(int count)
        {
            while (direct.Http("GET", "/v1/things").Wait()["total"].AsInt() != count) Thread.Sleep(5);
        }

        // A load doesn't make it another game.
        Ask("mute");
        Reply loading = client.Load(save);
        AwaitThings(0);
        Ask("cut");
        loading.Wait();
        client.Spawn("humanoid", "ada");
        client.Spawn("humanoid", "bo").Wait();

        Ask("mute");
        Reply[] sent = { client.Say("ada", "bo", "Hello."), client.Say("ada", "bo", "Well?"), client.Place("pebble") };
        foreach (Reply reply in sent) reply.Then(() => { }, _ => { });
        AwaitThings(1);
        Ask("replace");
        Equal(Joined(sent.Select(it => Refusal(it).Code)), "game_changed | game_changed | game_changed");
        Check(sent[2].Error.Message.Contains("--data"), sent[2].Error);
        Equal(client.Http("GET", "/v1/things").Wait()["total"].AsInt(), 0);
    }

    static void Outages(string[] arguments)
    {
        string proxy = arguments[0];
        using var direct = new EnlivenClient(arguments[1], Token);
        using (var client = new EnlivenClient(proxy, Token, new ClientOptions { MaxUnpolledBytes = 1 }))
        {
            int spawned = 0;
            client.EventReceived += _ => spawned++;
            client.SubscribeAll().Wait();
            for (int i = 0; i < 30; i++) direct.SpawnMany("crowd", 1).Wait();
            client.Poll();
            Check(spawned <= 1, "It read on with a full inbox.");
            Ask("cut");
            Until(client, () => client.Beings.Count == 30 && spawned >= 30);
            client.Step(0).Wait();
            Equal(spawned, 30);

            // An HTTP request whose response is lost
            Ask("mute");
            Reply<Thing> placing = client.Place("pebble");
            while (direct.Http("GET", "/v1/things").Wait()["total"].AsInt() == 0) Thread.Sleep(5);
            Ask("cut");
            Equal(placing.Wait().Kind, "pebble");
            Equal(direct.Http("GET", "/v1/things").Wait()["total"].AsInt(), 1);
        }

        var brief = new ClientOptions { SilenceTimeout = TimeSpan.FromSeconds(1), Patience = TimeSpan.FromSeconds(0.3) };
        using (var client = new EnlivenClient(proxy, Token, brief))
        {
            string cause = null;
            client.Subscribe().Wait();
            client.Disconnected += it => cause = it.Message;
            Ask("mute");
            Reply sent = client.Spawn("humanoid", "ada");
            Until(client, () => cause != null);
            Check(cause.Contains("said nothing"), cause);
            Reply unsent = client.Spawn("humanoid", "bo");
            unsent.Then(() => { }, _ => { });
            EnlivenException first = Refusal(sent), second = Refusal(unsent);
            Equal((first.Code, first.MayHaveRun, second.Code, second.MayHaveRun), ("unreachable", true, "unreachable", false));
            Ask("cut");
            Until(client, () => client.Beings.Find("ada") != null);
            client.Step(0).Wait();
            Equal(client.Beings.Find("bo"), null);
        }

        using (var client = new EnlivenClient(proxy, Token))
        {
            client.Subscribe().Wait();
            Ask("mute");
            Reply sent = client.Spawn("humanoid", "cy");
            while (direct.Http("GET", "/v1/beings").Wait()["total"].AsInt() < 2) Thread.Sleep(5);
            client.Redirect(arguments[2], Token);
            Equal(Refusal(sent).Code, "game_changed");
            Until(client, () => client.Beings.Find("ada") == null);
            Equal(client.Beings.Find("cy"), null);
        }
    }
}
