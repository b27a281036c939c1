#nullable enable
namespace Enliven
{
    /// <summary>What an event is about. One that a later server adds is <see cref="Unknown"/>.</summary>
    public enum EventKind
    {
        Unknown,
        Entered, Cue, Dropped, Despawned, Need, EffectStarted, EffectRenewed, EffectEnded,
        Said, Hit, SkillEnded, Refused, Moved, Thing, Tile, Setting, Removed, Vessel,
    }

    /// <summary>An event of a body or of the scene. A property that its kind lacks is null.</summary>
    public readonly struct ServerEvent
    {
        readonly string? cue, cause;
        readonly JsonData? data;

        internal ServerEvent(
            long tick, EventKind kind, long? beingId, Being? being,
            string? state, string? previous, string? cue, string? cause, JsonData? data)
        {
            Tick = tick;
            Kind = kind;
            BeingId = beingId;
            Being = being;
            State = state;
            Previous = previous;
            this.cue = cue;
            this.cause = cause;
            this.data = data;
        }

        public long Tick { get; }
        public EventKind Kind { get; }
        public long? BeingId { get; }
        /// <summary>Null if the event isn't about a being, or the being has gone already.</summary>
        public Being? Being { get; }
        public string? State { get; }
        public string? Previous { get; }
        /// <summary>All the fields of one of the scene's events, as the protocol lists them.</summary>
        public JsonData Data => data ?? JsonData.Null;

        /// <summary>The name of the being, thing or vessel.</summary>
        public string? Name => Being?.Name ?? (Kind == EventKind.Thing ? Data["thing"] : Data)["name"].AsString();
        public string? Cause => cause ?? Data["cause"].AsString();
        public string? Cue => Kind == EventKind.Cue ? cue : null;
        /// <summary>The layer that entered or dropped a state, or null if the base did.</summary>
        public string? Layer => Kind == EventKind.Entered || Kind == EventKind.Dropped ? cue : null;
        public string? Effect => Kind >= EventKind.EffectStarted && Kind <= EventKind.EffectEnded ? cue : null;
        /// <summary>The need that became urgent, or that a hit took from.</summary>
        public string? Need => Kind == EventKind.Need ? cue : Data["need"].AsString();
        public double? Amount => Data["amount"].AsOptionalDouble();
        public string? Text => Data["text"].AsString();
        public string? Emotion => Data["emotion"].AsString();
        /// <summary>Who was spoken to or struck.</summary>
        public string? To => Data["to"].AsString();
        public string? Skill => Data["skill"].AsString();
        public string? CallId => Data["call_id"].AsString();

        public override string ToString() =>
            data?.ToString() ?? $"{Tick} {Being?.ToString() ?? $"#{BeingId}"} {Kind} {State} {cue}".TrimEnd();
    }
}
