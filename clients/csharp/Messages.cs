#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Collections.Generic;

    // Messages are parsed into these on the network's thread, so that the game's thread only applies them.

    /// <summary>A packed binary frame from the server. Every platform that Unity and Godot run on is little-endian.</summary>
    readonly struct Frame
    {
        public const int HeaderSize = 32;
        public const byte Positions = 2, Events = 130, State = 131, Needs = 132, Layers = 133, Effects = 134;

        public readonly byte[] Bytes;

        public Frame(byte[] bytes)
        {
            Bytes = bytes;
            if (bytes.Length < HeaderSize || Count < 0 || HeaderSize + (long)Count * RowSize > bytes.Length)
                throw new FormatException("A packed frame is shorter than its header says.");
        }

        public byte Type => Bytes[1];
        public bool Resets => (Bytes[2] & 1) != 0;
        public bool HasMore => (Bytes[2] & 2) != 0;
        public int Count => Int32(8);
        public long Tick => Int64(16);
        public long Cursor => Int64(24);

        int RowSize => Type switch { Events or State or Layers => 24, Needs or Effects => 16, _ => 0 };

        /// <summary>Where a row begins.</summary>
        public int Row(int index) => HeaderSize + index * RowSize;

        public long Int64(int at) => BitConverter.ToInt64(Bytes, at);

        public int Int32(int at) => BitConverter.ToInt32(Bytes, at);

        public short Int16(int at) => BitConverter.ToInt16(Bytes, at);

        public float Single(int at) => BitConverter.ToSingle(Bytes, at);

        public double Double(int at) => BitConverter.ToDouble(Bytes, at);
    }

    /// <summary>What the codes in packed frames stand for.</summary>
    sealed class NameTables
    {
        static readonly EventKind[] Kinds =
        {
            EventKind.Entered, EventKind.Cue, EventKind.Dropped, EventKind.Despawned, EventKind.Need,
            EventKind.Unknown, EventKind.Unknown, EventKind.Unknown, EventKind.Unknown,
            EventKind.EffectStarted, EventKind.EffectRenewed, EventKind.EffectEnded, EventKind.Hit,
        };
        static readonly string[] Causes =
        {
            "spawned", "forced", "proposal", "reflex", "finished", "woken", "reloaded", "superseded",
            "precondition", "not_allowed", "cooldown", "wrong_state", "blocked", "interrupted", "removed",
        };

        readonly string?[] states, cues, vessels;

        public NameTables(JsonData json)
        {
            states = json["states"].ToArray(it => it.AsString());
            cues = json["cues"].ToArray(it => it.AsString());
            vessels = json["vessels"].ToArray(it => it.AsString());
        }

        static string? Look(string?[] table, int code) => (uint)code < (uint)table.Length ? table[code] : null;

        public static EventKind Kind(byte code) => code < Kinds.Length ? Kinds[code] : EventKind.Unknown;

        public static string? Cause(byte code) => Look(Causes, code);

        public string? State(int code) => Look(states, code);

        public string? Cue(int code) => Look(cues, code);

        public string? Vessel(int code) => Look(vessels, code);
    }

    /// <summary>A being in a <c>state</c> message.</summary>
    struct BeingRow
    {
        public long Id, Since;
        public string? Name, Vessel, Faction;
        public string State;
        public bool IsPlayer, IsMenace;
        public Journey? Journey;
        public Leg Leg;
    }

    /// <summary>A run of <c>state</c> messages with their layers and effects. It is applied whole or not at all.</summary>
    sealed class StateUpdate
    {
        public readonly List<BeingRow> Beings = new List<BeingRow>();
        public readonly List<Thing> Things = new List<Thing>();
        public readonly List<(Frame, NameTables)> Details = new List<(Frame, NameTables)>();
        public readonly bool Resets;
        public readonly long Tick;
        readonly int tickRate;
        public long Bytes;

        public StateUpdate(bool resets, long tick, int tickRate) => (Resets, Tick, this.tickRate) = (resets, tick, tickRate);

        long Since(double elapsed) => Tick - (long)Math.Round(elapsed * tickRate);

        public void Add(JsonData message)
        {
            foreach (JsonData it in message["beings"].Items)
            {
                var row = new BeingRow
                {
                    Id = it["id"].AsLong(),
                    Name = it["name"].AsString(),
                    Vessel = it["vessel"].AsString(),
                    State = it["state"].AsText(),
                    Since = Since(it["elapsed"].AsDouble()),
                    Faction = it["faction"].AsString(),
                    IsPlayer = it["player"].AsBool(),
                    IsMenace = it["menace"].AsBool(),
                    Journey = it["journey"].IsNull ? null : new Journey(it["journey"]),
                };
                if (row.Name != null) row.Leg = new Leg(Tick, it["position"].AsPoint(), row.Journey, tickRate);
                Beings.Add(row);
            }
            foreach (JsonData it in message["things"].Items) Things.Add(new Thing(it));
        }

        public void Add(Frame frame, NameTables names)
        {
            for (int i = 0; i < frame.Count; i++)
            {
                int at = frame.Row(i);
                Beings.Add(new BeingRow
                {
                    Id = frame.Int64(at),
                    Since = Since(frame.Single(at + 8)),
                    State = names.State(frame.Int16(at + 16)) ?? throw new FormatException("A state's code has no name."),
                    Vessel = names.Vessel(frame.Int32(at + 20)),
                });
            }
        }
    }

    /// <summary>One of the scene's events.</summary>
    readonly struct SceneEventRow
    {
        public readonly long Tick;
        public readonly EventKind Kind;
        public readonly long? BeingId;
        public readonly JsonData Data;
        public readonly string? Faction;
        public readonly Journey? Journey;
        public readonly Leg Leg;
        public readonly Thing? Thing;

        public SceneEventRow(JsonData json, int tickRate)
        {
            this = default;
            (Tick, Data) = (json["tick"].AsLong(), json);
            BeingId = json["being"].IsNull ? (long?)null : json["being"].AsLong();
            Kind = json["kind"].AsText() switch
            {
                "moved" => EventKind.Moved,
                "skill_ended" => EventKind.SkillEnded,
                "said" => EventKind.Said,
                "hit" => EventKind.Hit,
                "refused" => EventKind.Refused,
                "thing" => EventKind.Thing,
                "tile" => EventKind.Tile,
                "setting" => EventKind.Setting,
                "removed" => EventKind.Removed,
                "vessel" => EventKind.Vessel,
                _ => EventKind.Unknown,
            };
            if (Kind == EventKind.Thing) Thing = new Thing(json["thing"]);
            if (Kind != EventKind.Moved) return;
            Faction = json["faction"].AsString();
            Journey = json["journey"].IsNull ? null : new Journey(json["journey"]);
            Leg = new Leg(Tick, json["position"].AsPoint(), Journey, tickRate);
        }
    }
}
