using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Enliven;

static partial class Program
{
    static void Calls(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0] + "/", Token + "\n");
        var events = new List<ServerEvent>();
        client.EventReceived += events.Add;
        int thread = Thread.CurrentThread.ManagedThreadId;
        const string Odd = "Zoë/\"x\" 100%? 🐺";

        async Task Play()
        {
            Equal(Joined(await client.Subscribe("health", "helth")), "helth");
            Equal(Thread.CurrentThread.ManagedThreadId, thread);
            // Socket, HTTP, socket and HTTP, none awaited: each needs the one before.
            _ = client.Spawn("humanoid", Odd, new Point3(1.5f, 2));
            _ = client.Place("apple", "apple", holder: Odd);
            Reply<SkillResult> eating = client.Call(Odd, "eat", new JsonData { ["targetId"] = "apple" }, "lunch");
            BeingDetails zoe = await client.GetBeing(Odd);
            Check(eating.Result.Accepted, eating.Result.Data);
            Equal((zoe.Name, zoe.Skill, zoe.Position, Joined(zoe.Inventory)), (Odd, "eat", new Point3(1.5f, 2), "apple"));
            Equal(client.Things["apple"].Holder, Odd);
            Equal((await client.Call(Odd, "fly")).Reason, "unknown_skill");
            await client.Step(400);
            ServerEvent end = events.Single(it => it.Kind == EventKind.SkillEnded);
            Equal((end.Being.Name, end.Skill, end.CallId, end.Cause), (Odd, "eat", "lunch", "done"));
            Equal(client.Things.Count, 0);

            long id = (await client.Spawn("fighter", "rex")).Id;
            Being rex = client.Beings["rex"];
            Equal((await client.Propose(id, "slash")).Outcome, ProposalOutcome.Accepted);
            Verdict[] verdicts = await client.ProposeMany(new (BeingRef, string)[] { (rex, "wave"), ("rex", "fly"), ("nobody", "idle") });
            Equal(Joined(verdicts.Select(it => it.Reason ?? "ok")), "ok | unknown_state | unknown_being");
            Equal((rex.State, rex.Layers["arms"].State, events.Last().Layer, events.Last().Cause), ("slash", "wave", "arms", "proposal"));

            _ = client.SetNeed(rex, "health", 100.5);
            await client.ChangeNeed(rex, "health", -0.5);
            Equal(rex.Needs["health"].Fraction, 0.4f);
            _ = client.ApplyEffect(rex, "poison");
            await client.ApplyEffect(rex, "poison", 2.5);
            Equal((rex.Effects["poison"].Stacks, events.Last(it => it.Effect != null).Kind), (2, EventKind.EffectRenewed));
            Check(await client.RemoveEffect(rex, "poison") && rex.Effects.Count == 0);
            Equal((await client.Update(rex, new JsonData { ["change"] = new JsonData { ["gold"] = 7 } })).Needs["gold"], 7);
            await client.SetPositions(new[] { (id, new Point3(3, 4)) });
            Equal(rex.ServerPosition, new Point3(3, 4));
            Equal((await client.FindPath(new Point3(0, 0), new Point3(0.1f, 4))).Last(), new Point3(0.1f, 4));

            await client.Communicate(Odd, rex, "Héllo \"you\" \ud83d");
            await client.Step(2);
            ServerEvent said = events.Single(it => it.Kind == EventKind.Said);
            Equal((said.Name, said.To, said.Text), (Odd, "rex", "Héllo \"you\" \ufffd"));

            _ = client.SetData("a/b", new JsonData { ["steam"] = 76561197960287931 });
            Reply<byte[]> save = client.Save();
            long savedAt = client.Clock.Tick;
            _ = client.DeleteData("a/b");
            _ = client.Despawn(Odd);
            _ = client.Spawn("humanoid", "late");
            _ = client.SetPosition(rex, new Point3(9, 9));
            await client.Step(50);
            int resynchronized = 0;
            client.Resynchronized += () => resynchronized++;
            Equal(await client.Load(save.Result), savedAt);
            Equal(Joined(client.Beings.Select(it => it.Name).OrderBy(it => it, StringComparer.Ordinal)), $"{Odd} | rex");
            Equal((resynchronized, client.Clock.Tick, client.Beings["rex"].Position), (1, savedAt, new Point3(3, 4)));
            Equal((await client.GetData())["a/b"]["steam"].AsLong(), 76561197960287931);
        }
        Run(client, Play());
    }

    static void Mirror(string[] arguments)
    {
        using var game = new EnlivenClient(arguments[0], Token);
        game.Spawn("fighter", "rex");
        game.Propose("rex", "wave");
        game.ApplyEffect("rex", "poison");
        game.Spawn("humanoid", "ada");
        game.MoveTo("ada", new Point3(70, 0));
        long[] crowd = game.SpawnMany("crowd", 3).Wait();
        long start = game.Step(10).Wait() - 10;

        using var client = new EnlivenClient(arguments[0], Token);
        var changes = new List<string>();
        client.BeingAdded += it => changes.Add($"+{it.Name}");
        client.BeingRemoved += it => changes.Add($"-{it.Name}");
        client.SubscribeAll("health").Wait();
        Being rex = client.Beings["rex"], ada = client.Beings["ada"];
        Equal((client.Beings.Count, client.Beings.Find(crowd[2]).Vessel), (5, "crowd"));
        Equal((rex.Layers["arms"].State, rex.Layers["arms"].Since, rex.Effects["poison"].Until), ("wave", start, (long?)start + 120));
        Near(ada.Position, new Point3(0.7f, 0));
        Near(ada.Velocity, new Point3(1.4f, 0));

        changes.Clear();
        client.SubscribeRegion(default, 5).Wait();
        Check(client.Beings["ada"] == ada && rex.Needs.Count == 0);
        client.Despawn(rex);
        client.Spawn("humanoid", "rex");
        client.Step(200).Wait();
        Equal(Joined(changes.Take(4)), "- | - | - | -rex");
        Equal(Joined(changes.Skip(4).OrderBy(it => it, StringComparer.Ordinal)), "+rex | -ada");
        Check(rex.IsRemoved && client.Beings["rex"] != rex);

        client.Subscribe().Wait();
        ada = client.Beings["ada"];
        client.Step(100).Wait();
        Near(ada.ServerPosition, game.GetBeing("ada").Wait().Position);
        var places = new List<float>();
        Settle(client, () => places.Add(ada.Position.X));
        Check(places.SequenceEqual(places.OrderBy(it => it)), Joined(places));
        Near(ada.Position, new Point3(1.4f * 310 / 20, 0));
    }

    static void Errors(string[] arguments)
    {
        string url = arguments[0];
        Throws<ArgumentException>(() => new EnlivenClient("localhost:8000"));
        using (var stranger = new EnlivenClient(url, "wrong")) Equal(Refusal(stranger.Subscribe()).Code, "unauthorized");

        var client = new EnlivenClient(url, Token, new ClientOptions { MaxPendingRequests = 10 });
        client.Subscribe();
        client.Spawn("humanoid", "ada").Wait();
        Check(Refusal(client.GetBeing("adda")).Message.Contains("Did you mean"));
        Equal(Refusal(client.Spawn("humanoid", "ada")).Code, "name_taken");
        Equal(Refusal(client.Load(new byte[] { 1, 2, 3 })).Status, 422);
        Equal(Refusal(client.Communicate("ada", "ada", new string('a', 3 << 20))).Status, 413);
        Throws<ArgumentException>(() => client.GetBeing(".."));
        Throws<ArgumentException>(() => client.Call(7, "wander"));

        // Both fail in one poll, and each error goes to whoever waits for it.
        Reply taken = client.Spawn("humanoid", "ada"), missing = client.Despawn("nobody");
        using (var later = new EnlivenClient(url, Token)) later.GetData().Wait();
        Thread.Sleep(200);
        Equal((Refusal(taken).Code, Refusal(missing).Code), ("name_taken", "not_found"));
        client.Poll();

        client.Despawn("nobody");
        Equal(Throws<EnlivenException>(() => Until(client, () => false)).Code, "not_found");
        var failures = new List<string>();
        client.Failed += it => failures.Add(it.Code);
        client.Despawn("nobody").Then(() => failures.Add("succeeded"));
        client.Despawn("nobody").Then(() => { }, it => failures.Add("handled"));
        client.Step().Wait();
        Equal(Joined(failures), "not_found | handled");

        client.BeingAdded += it => client.Step().Wait();
        client.BeingAdded += it => it.Tag = "a later handler's";
        Reply spawning = client.Spawn("humanoid", "bo");
        Throws<InvalidOperationException>(() => Until(client, () => false));
        spawning.Wait();
        Equal(client.Beings["bo"].Tag, "a later handler's");

        client.GetData().Wait();
        for (int i = 0; i < 10; i++) client.SetData("last", i).Then(() => Check(false));
        Equal(Throws<EnlivenException>(() => client.Step()).Code, "queue_full");
        client.Dispose();
        Throws<ObjectDisposedException>(client.Poll);
        using var other = new EnlivenClient(url, Token);
        Equal(other.GetData().Wait()["last"].AsInt(), 9);
    }

    static void Dialogue(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0], Token);
        string gate = arguments[1];
        JsonData machine = JsonData.Parse(arguments[2]);
        var heard = new List<string>();
        void Hear(Sentence it) => heard.Add(it.IsCancelled ? "cancelled" : $"{it.Npc} to {it.Player}, {it.Emotion}: {it.Text}");

        // The model holds its second sentence until the gate's file exists.
        Reply<DialogueReply>[] slow = new[] { "a", "b", "c" }.Select(it => client.Say("guard", it, "Hello.", Hear)).ToArray();
        Until(client, () => heard.Count == 3);
        client.GetData().Wait();
        Check(!slow.Any(it => it.IsDone));
        Ask("cut");
        File.WriteAllText(gate, "");
        Until(client, () => slow.All(it => it.IsDone));
        Equal((slow[0].Result.Text, slow[0].Result.Emotion, slow[0].Result.State), ("Halt. Who goes there? Speak, café guest.", "angry", null));
        string[] toA = heard.Where(it => it == "cancelled" || it.Contains(" to a,")).ToArray();
        Equal(Joined(toA), "guard to a, angry: Halt. | guard to a, angry: Who goes there? | guard to a, angry: Speak, café guest.");

        DialogueReply paid = client.Say("guard", "ann", "Here is gold.", machine: machine, facts: new JsonData { ["player.coin"] = 60 }).Wait();
        MachineDecision decision = paid.Decisions.Single();
        Equal((paid.State, paid.Variables["trust"], paid.IsScripted), ("confides", 1.0, false));
        Equal((decision.Previous, decision.Condition, decision.Takes["coin"], decision.Gives.Count), ("wary", "offers_gold", 50, 0));
        Equal(Refusal(client.Say("guard", "ann", "Hello.", Hear, "no such machine")).Status, 404);

        heard.Clear();
        var lines = new List<string>();
        client.SentenceReceived += Hear;
        client.EventReceived += it => lines.Add(it.Kind == EventKind.Said ? it.Text : null);
        client.Subscribe();
        client.Spawn("humanoid", "warden");
        client.SetMind("warden", "llm", machine);
        client.Spawn("humanoid", "bob", new Point3(1, 0), isPlayer: true);
        client.SetParty("bob", "heroes");
        client.Communicate("bob", "warden", "Hello.");
        Until(client, () => lines.Contains(slow[0].Result.Text), () => client.Step(1, 5).Wait());
        Equal((heard.Count, heard[0]), (3, "warden to bob, angry: Halt."));
        Equal(client.Fire("warden", "bob", "saves_the_town").Wait().State, "confides");

        // A line in the scene that is never said
        File.Delete(gate);
        heard.Clear();
        client.Communicate("bob", "warden", "Hello again.");
        Until(client, () => heard.Count == 1, () => client.Step().Wait());
        client.SetMind("warden", "none");
        Until(client, () => heard.Count == 2, () => client.Step().Wait());
        Equal(Joined(heard), "warden to bob, angry: Halt. | cancelled");
        File.WriteAllText(gate, "");

        byte[] save = client.Save().Wait();
        foreach (Func<Reply> undo in new Func<Reply>[] { () => client.Forget("bob", purge: true), () => client.Load(save) })
        {
            Reply[] said = Enumerable.Range(0, 3).Select(it => client.Say("guard", "bob", $"Secret {it}.")).ToArray();
            undo().Wait();
            Check(said.All(it => it.IsDone && it.Error == null));
            JsonData memories = client.Http("GET", "/v1/npcs/guard/memories?player=bob").Wait();
            Check(!memories.ToString().Contains("Secret"), memories);
        }
        client.Forget("bob", purge: true).Wait();
        Equal(client.Beings.Find("bob"), null);

        // A server that has lost the turn asks the model again, and gets a shorter answer.
        string answer = Path.Combine(Path.GetDirectoryName(gate), "answer");
        File.Delete(gate);
        File.WriteAllText(answer, "Halt. Stay back. Who goes there? Speak.");
        heard.Clear();
        Reply<DialogueReply> repeated = client.Say("guard", "cy", "Hello.", it => heard.Add(it.IsCancelled ? "cancelled" : it.Text));
        Until(client, () => heard.Count == 2);
        File.WriteAllText(answer, "Halt.");
        Ask("restart");
        Equal((repeated.Wait().Text, Joined(heard)), ("Halt.", "Halt. | Stay back. | cancelled | Halt."));
        File.WriteAllText(gate, "");
    }
}
