#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;

    /// <summary>A character that the game's own engine moves, such as a navigation agent.</summary>
    public interface IMover
    {
        /// <summary>Where it is now.</summary>
        Point3 Position { get; }

        /// <summary>Head for <see cref="Journey.To"/> at <see cref="Journey.Speed"/>, in place of any earlier journey.</summary>
        void Go(Journey journey);

        void Stop();

        /// <summary>The server has put the being there, as after a load.</summary>
        void Teleport(Point3 position);
    }

    /// <summary>
    /// For a server with <c>--space game</c>. It passes journeys to the game's movers, sends their positions back in
    /// batches, and reports arrivals. The beings must be in the client's subscription.
    /// </summary>
    public sealed class GameMovement
    {
        // A report takes effect at the next tick. If the journey outlasts it by this, it is a new one.
        const int TicksToTakeEffect = 3, MostUnconfirmed = 64;

        readonly EnlivenClient client;
        readonly Dictionary<string, Entry> entries = new Dictionary<string, Entry>();
        readonly List<Entry> pass = new List<Entry>();
        readonly List<(long, Point3)> moves = new List<(long, Point3)>();
        bool isSending;
        long sentAt = -1;

        sealed class Entry
        {
            public readonly string Name;
            public readonly IMover Mover;
            /// <summary>Positions that were sent and haven't come back. Any other that comes is a teleport.</summary>
            public readonly List<Point3> Unconfirmed = new List<Point3>();
            public Being? Being;
            public Journey? Journey;
            public Point3 OnServer;
            public Point3? Sent;
            /// <summary>The tick from which the journey's end may be reported.</summary>
            public long ReportFrom;
            public bool IsBlocked, IsDetached;

            public Entry(string name, IMover mover) => (Name, Mover) = (name, mover);
        }

        public GameMovement(EnlivenClient client)
        {
            this.client = client;
            client.Resynchronized += () =>
            {
                foreach (Entry entry in entries.Values) entry.Being = null;
            };
        }

        /// <summary>How much further than <see cref="Journey.Within"/> still counts as arrived, in metres.</summary>
        public float Tolerance { get; set; } = 0.05f;

        /// <summary>Has the mover stand for whichever being has that name. It is first teleported to the being.</summary>
        public void Attach(BeingRef being, IMover mover)
        {
            Detach(being);
            entries[being.Name] = new Entry(being.Name, mover ?? throw new ArgumentNullException(nameof(mover)));
        }

        public void Detach(BeingRef being)
        {
            if (entries.TryGetValue(being.Name, out Entry? entry)) entry.IsDetached = entries.Remove(entry.Name);
        }

        /// <summary>Says that the game has no path for the being's journey, so that its skill fails as unreachable.</summary>
        public void ReportBlocked(BeingRef being)
        {
            if (!entries.TryGetValue(being.Name, out Entry? entry)) throw new ArgumentException($"\"{being.Name}\" has no mover.");
            entry.IsBlocked = true;
        }

        /// <summary>Call it every frame, after <see cref="EnlivenClient.Poll"/>.</summary>
        public void Update()
        {
            // Positions and arrivals from before a load would be applied to the loaded game.
            if (client.IsLoading) return;
            // With one batch at a time, positions don't pile up while the server is away.
            bool maySend = client.IsConnected && !isSending && (client.Clock.Tick != sentAt || !client.Clock.IsRunning);
            // A mover may attach or detach others.
            pass.Clear();
            pass.AddRange(entries.Values);
            foreach (Entry entry in pass)
            {
                if (!entry.IsDetached) Follow(entry);
            }
            moves.Clear();
            foreach (Entry entry in pass)
            {
                if (entry.IsDetached || entry.Being == null) continue;
                Point3 position = entry.Mover.Position;
                if (HasEnded(entry, position)) Report(entry, position);
                else if (maySend && position != entry.Sent) moves.Add((entry.Being.Id, Sending(entry, position)));
            }
            if (moves.Count == 0) return;
            Reply reply = client.SetPositions(moves);
            (isSending, sentAt) = (true, client.Clock.Tick);
            reply.Then(() => isSending = false, error =>
            {
                isSending = false;
                // A batch is refused whole, so the others' positions must go again.
                foreach (Entry entry in entries.Values) entry.Sent = null;
                OnError(error);
            });
        }

        void Follow(Entry entry)
        {
            Being? being = client.Beings.Find(entry.Name);
            bool isNew = being != entry.Being;
            entry.Being = being;
            if (being != null && (isNew || being.ServerPosition != entry.OnServer))
            {
                entry.OnServer = being.ServerPosition;
                int echo = isNew ? -1 : entry.Unconfirmed.IndexOf(entry.OnServer);
                if (isNew) entry.Unconfirmed.Clear();
                entry.Unconfirmed.RemoveRange(0, echo + 1);
                if (echo < 0)
                {
                    entry.Sent = entry.OnServer;
                    entry.Mover.Teleport(entry.OnServer);
                    isNew = true;
                }
            }

            Journey? journey = being?.Journey, earlier = entry.Journey;
            if (journey is { IsMovedByGame: false })
                throw new InvalidOperationException("The server is moving this being itself. Start it with --space game.");
            if (journey == null ? earlier == null : !isNew && IsSame(journey, earlier)) return;
            (entry.Journey, entry.ReportFrom, entry.IsBlocked) = (journey, 0, false);
            if (journey == null) entry.Mover.Stop();
            else entry.Mover.Go(journey);
        }

        static bool IsSame(Journey a, Journey? b) => b != null && a.To == b.To && a.Speed == b.Speed && a.Within == b.Within;

        bool HasEnded(Entry entry, Point3 position) =>
            entry.Journey is Journey journey && client.Clock.Tick >= entry.ReportFrom
            && (entry.IsBlocked || position.DistanceTo(journey.To) <= journey.Within + Tolerance);

        void Report(Entry entry, Point3 position)
        {
            Journey? journey = entry.Journey;
            // Not in the batch, which another being's despawning could have refused.
            if (position != entry.Sent) client.SetPositions(new[] { (entry.Being!.Id, Sending(entry, position)) }).Then(() => { }, OnError);
            Reply reply = client.ReportArrival(entry.Being!.Id, !entry.IsBlocked);
            entry.ReportFrom = long.MaxValue;

            void Done()
            {
                if (entry.Journey == journey) entry.ReportFrom = client.Clock.Tick + TicksToTakeEffect;
            }
            reply.Then(Done, error =>
            {
                Done();
                OnError(error);
            });
        }

        static Point3 Sending(Entry entry, Point3 position)
        {
            if (entry.Unconfirmed.Count == MostUnconfirmed) entry.Unconfirmed.RemoveAt(0);
            entry.Unconfirmed.Add(position);
            entry.Sent = position;
            return position;
        }

        void OnError(EnlivenException error)
        {
            // The first is a being that despawned meanwhile. Disconnected tells the game of the others.
            if (!(error.Code is "not_found" or "unreachable" or "game_changed")) client.Report(error);
        }
    }
}
