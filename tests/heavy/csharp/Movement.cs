using System;
using System.Collections.Generic;
using System.Linq;
using Enliven;

static partial class Program
{
    static void Smooth(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0], Token);
        ServerClock clock = client.Clock;
        client.Subscribe();
        client.Spawn("humanoid", "ada");
        client.SetPaused(true);
        client.MoveTo("ada", new Point3(500, 0));
        Settle(client);
        Being ada = client.Beings["ada"];
        double start = clock.Tick, last = start, stop = double.MaxValue;
        int between = 0;
        client.EventReceived += it => stop = it.Kind == EventKind.Moved && ada.Journey == null ? it.Tick : stop;
        void Draw()
        {
            Check(last <= clock.RenderTick && clock.RenderTick <= clock.Tick, $"{last}, then {clock.RenderTick} of {clock.Tick}");
            if (clock.RenderTick % 1 != 0) between++;
            last = clock.RenderTick;
            Near(ada.Position, new Point3((float)(Math.Min(last, stop) - start) * 1.4f / 20, 0));
        }

        client.SetPaused(false);
        foreach ((double speed, int ticks) in new[] { (1.0, 8), (8.0, 50), (0.5, 3) })
        {
            client.SetSpeed(speed);
            double until = clock.Tick + ticks;
            between = 0;
            Until(client, () => clock.Speed == speed && clock.RenderTick > until, Draw);
            Check(between > 0, "It drew only whole ticks.");
        }
        client.SetPaused(true).Wait();
        Settle(client, Draw);
        Near(ada.Position, client.GetBeing(ada).Wait().Position);

        // A stop that the client couldn't foresee
        client.SetSpeed(1);
        client.SetPaused(false);
        double moment = clock.Tick + 3;
        Until(client, () => clock.Tick > moment, Draw);
        client.Call(ada, "pose", new JsonData { ["type"] = "stand" });
        Until(client, () => clock.RenderTick > stop + 2, Draw);
        Near(ada.Position, client.GetBeing(ada).Wait().Position);
        Equal(ada.Velocity, default);
    }

    sealed class Walker : IMover
    {
        public readonly List<string> Log = new List<string>();
        public Journey Journey;

        public Point3 Position { get; set; }

        public void Go(Journey journey) => Log.Add($"go {(Journey = journey).To}");

        public void Stop()
        {
            Journey = null;
            Log.Add("stop");
        }

        public void Teleport(Point3 position) => Log.Add($"teleport {Position = position}");

        public void Move()
        {
            if (Journey == null) return;
            float share = Math.Min(1, 0.5f / Position.DistanceTo(Journey.To));
            Position = new Point3(Position.X + (Journey.To.X - Position.X) * share, Position.Y + (Journey.To.Y - Position.Y) * share, 0.3f);
        }
    }

    static void Movement(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0], Token);
        var movement = new GameMovement(client);
        var walker = new Walker();
        var ends = new List<string>();
        client.EventReceived += it =>
        {
            if (it.Kind == EventKind.SkillEnded) ends.Add($"{it.Skill} {it.Data["result"].ToString().Contains("unreachable")} {it.Cause}");
        };
        void Frame()
        {
            walker.Move();
            movement.Update();
            client.Step().Wait();
        }
        client.Subscribe();
        movement.Attach("ada", walker);
        client.Spawn("humanoid", "ada", new Point3(1, 1));
        Reply<byte[]> save = client.Save();
        client.Place("apple", "apple", new Point3(7, 9));
        client.Call("ada", "pickUp", new JsonData { ["targetId"] = "apple" });
        Until(client, () => ends.Count == 1, Frame);
        Frame();
        Equal((ends[0], client.Things["apple"].Holder), ("pickUp False done", "ada"));
        Equal(client.GetBeing("ada").Wait().Position, walker.Position);
        Equal(Joined(walker.Log), "teleport (1, 1) | go (7, 9) | stop");

        client.MoveTo("ada", new Point3(50, 50));
        Until(client, () => walker.Journey != null, Frame);
        movement.ReportBlocked("ada");
        Until(client, () => ends.Count == 2 && walker.Journey == null, Frame);
        Equal(ends[1], "moveTo True failed");

        client.SetPosition("ada", new Point3(-4, 0)).Wait();
        Frame();
        Equal(walker.Position, new Point3(-4, 0));
        // She walks on while the save loads.
        Reply loading = client.Load(save.Result);
        walker.Position = new Point3(-5, 0);
        Until(client, () => loading.IsDone, movement.Update);
        Frame();
        Frame();
        Equal(client.GetBeing("ada").Wait().Position, new Point3(1, 1));
        Equal(Joined(walker.Log.Skip(3)), "go (50, 50) | stop | teleport (-4, 0) | teleport (1, 1)");
    }
}
