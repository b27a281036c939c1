#nullable enable
namespace Enliven
{
    using System;
    using System.Collections;
    using System.Collections.Generic;
    using Enliven.Internal;

    /// <summary>A subscribed being. It changes only inside <see cref="EnlivenClient.Poll"/>.</summary>
    public sealed class Being
    {
        readonly ServerClock clock;
        Leg shown;
        double nextLegTick = double.PositiveInfinity;
        // The legs that the render tick hasn't reached.
        List<Leg>? upcoming;

        internal Dictionary<string, NeedLevel>? needs;
        internal Dictionary<string, LayerState>? layers;
        internal Dictionary<string, StatusEffect>? effects;
        internal int index, generation;

        internal Being(ServerClock clock, in BeingRow row)
        {
            (this.clock, Id, Name, Vessel, State) = (clock, row.Id, row.Name, row.Vessel, row.State);
            shown = row.Leg;
        }

        public long Id { get; }
        /// <summary>Null for a being of the crowd, which has no position either.</summary>
        public string? Name { get; }
        public string? Vessel { get; }
        public bool IsPlayer { get; internal set; }
        public bool IsMenace { get; internal set; }
        public string? Faction { get; internal set; }
        /// <summary>The state of its base.</summary>
        public string State { get; internal set; }
        /// <summary>The tick at which it entered <see cref="State"/>.</summary>
        public long StateSince { get; internal set; }
        public Journey? Journey { get; private set; }
        /// <summary>True once it has despawned or left the subscription.</summary>
        public bool IsRemoved { get; internal set; }
        /// <summary>For the game's own use, such as the being's sprite.</summary>
        public object? Tag { get; set; }

        /// <summary>The needs that the subscription watches. They arrive just after the being does.</summary>
        public IReadOnlyDictionary<string, NeedLevel> Needs => needs ?? Empty<NeedLevel>.Dictionary;
        public IReadOnlyDictionary<string, LayerState> Layers => layers ?? Empty<LayerState>.Dictionary;
        public IReadOnlyDictionary<string, StatusEffect> Effects => effects ?? Empty<StatusEffect>.Dictionary;

        /// <summary>Where to draw it: its position at <see cref="ServerClock.RenderTick"/>.</summary>
        public Point3 Position
        {
            get
            {
                double tick = clock.RenderTick;
                if (tick >= nextLegTick) ShowLegAt(tick);
                return shown.At(tick);
            }
        }

        /// <summary>Metres a second of game time at <see cref="Position"/>, for facing and animation.</summary>
        public Point3 Velocity
        {
            get
            {
                double tick = clock.RenderTick;
                if (tick >= nextLegTick) ShowLegAt(tick);
                return shown.VelocityAt(tick, clock.TickRate);
            }
        }

        /// <summary>Its position at <see cref="ServerClock.Tick"/>, for the game's logic.</summary>
        public Point3 ServerPosition =>
            (upcoming == null || upcoming.Count == 0 ? shown : upcoming[upcoming.Count - 1]).At(clock.Tick);

        void ShowLegAt(double tick)
        {
            List<Leg> legs = upcoming!;
            int begun = 0;
            while (begun < legs.Count && legs[begun].Tick <= tick) shown = legs[begun++];
            legs.RemoveRange(0, begun);
            nextLegTick = legs.Count == 0 ? double.PositiveInfinity : legs[0].Tick;
        }

        /// <summary>The leg replaces any that begin at its tick or later.</summary>
        internal void AddLeg(in Leg leg, Journey? journey)
        {
            Journey = journey;
            if (leg.Tick <= clock.RenderTick || leg.Tick <= shown.Tick)
            {
                upcoming?.Clear();
                (shown, nextLegTick) = (leg, double.PositiveInfinity);
                return;
            }
            List<Leg> legs = upcoming ??= new List<Leg>(2);
            while (legs.Count > 0 && legs[legs.Count - 1].Tick >= leg.Tick) legs.RemoveAt(legs.Count - 1);
            legs.Add(leg);
            ShowLegAt(clock.RenderTick);
        }

        public override string ToString() => Name ?? $"#{Id}";

        static class Empty<T>
        {
            public static readonly Dictionary<string, T> Dictionary = new Dictionary<string, T>();
        }
    }

    /// <summary>The subscribed beings, in no fixed order. A <c>foreach</c> over it allocates nothing.</summary>
    public sealed class BeingList : IReadOnlyList<Being>
    {
        readonly List<Being> all = new List<Being>();
        readonly Dictionary<long, Being> byId = new Dictionary<long, Being>();
        readonly Dictionary<string, Being> byName = new Dictionary<string, Being>();

        internal BeingList() { }

        public int Count => all.Count;

        public Being this[int index] => all[index];

        /// <exception cref="KeyNotFoundException">No subscribed being has that name.</exception>
        public Being this[string name] =>
            Find(name) ?? throw new KeyNotFoundException($"No subscribed being is named \"{name}\".");

        public Being? Find(string name) => byName.TryGetValue(name, out Being? being) ? being : null;

        public Being? Find(long id) => byId.TryGetValue(id, out Being? being) ? being : null;

        public List<Being>.Enumerator GetEnumerator() => all.GetEnumerator();

        IEnumerator<Being> IEnumerable<Being>.GetEnumerator() => GetEnumerator();

        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        internal void Add(Being being)
        {
            being.index = all.Count;
            all.Add(being);
            byId.Add(being.Id, being);
            if (being.Name != null) byName.Add(being.Name, being);
        }

        internal void Remove(Being being)
        {
            Being last = all[all.Count - 1];
            all[last.index = being.index] = last;
            all.RemoveAt(all.Count - 1);
            byId.Remove(being.Id);
            if (being.Name != null) byName.Remove(being.Name);
            being.IsRemoved = true;
        }
    }

    /// <summary>The being that a request is about. A name, an id or a <see cref="Being"/> converts to it.</summary>
    public readonly struct BeingRef
    {
        readonly string? name;
        readonly long? id;

        BeingRef(string? name, long? id) => (this.name, this.id) = (name, id);

        internal JsonData Json => name != null || id == null ? (JsonData)Name : id.Value;

        internal string Name => name ?? throw new ArgumentException(
            id == null ? "The being is null." : $"This request needs a being's name, but was given the id {id}.");

        public static implicit operator BeingRef(string name) => new BeingRef(name, null);

        public static implicit operator BeingRef(long id) => new BeingRef(null, id);

        public static implicit operator BeingRef(Being being) => new BeingRef(being?.Name, being?.Id);
    }

    public readonly struct NeedLevel
    {
        public readonly double Value, Min, Max;

        internal NeedLevel(double value, double min, double max) => (Value, Min, Max) = (value, min, max);

        /// <summary>How full its bar is, from 0 to 1.</summary>
        public float Fraction => Max > Min ? (float)((Value - Min) / (Max - Min)) : 0;
    }

    public readonly struct LayerState
    {
        public readonly string State;
        /// <summary>The tick at which the layer entered the state.</summary>
        public readonly long Since;

        internal LayerState(string state, long since) => (State, Since) = (state, since);
    }

    public readonly struct StatusEffect
    {
        public readonly int Stacks;
        /// <summary>The tick at which it ends, or null if it has no end.</summary>
        public readonly long? Until;

        internal StatusEffect(int stacks, long? until) => (Stacks, Until) = (stacks, until);
    }

    /// <summary>An item or a fixture, as the server last described it.</summary>
    public sealed class Thing
    {
        public string Name { get; }
        public string Kind { get; }
        /// <summary>Where it lies. A thing with a <see cref="Holder"/> is wherever that being is.</summary>
        public Point3 Position { get; }
        public string? Holder { get; }
        /// <summary>How many are in its stack.</summary>
        public int Count { get; }
        /// <summary>All of its fields, such as <c>owner</c>, <c>price</c> and <c>meta</c>.</summary>
        public JsonData Data { get; }

        internal Thing(JsonData json)
        {
            (Name, Kind, Holder) = (json["name"].AsText(), json["kind"].AsText(), json["holder"].AsString());
            (Position, Count, Data) = (json["position"].AsPoint(), json["count"].IsNull ? 1 : json["count"].AsInt(), json);
        }
    }
}
