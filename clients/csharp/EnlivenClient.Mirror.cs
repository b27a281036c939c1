#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;
    using Enliven.Internal;

    // The copy of the game's state. All of it runs inside Poll, on the game's thread.
    public sealed partial class EnlivenClient
    {
        readonly Dictionary<string, Thing> things = new Dictionary<string, Thing>();
        int generation;

        public BeingList Beings { get; } = new BeingList();

        /// <summary>The subscribed things, by name.</summary>
        public IReadOnlyDictionary<string, Thing> Things => things;

        public ServerClock Clock { get; }

        /// <summary>A being was in the first state, was spawned, or came into the region.</summary>
        public event Action<Being>? BeingAdded;
        /// <summary>A being despawned, or left the subscription.</summary>
        public event Action<Being>? BeingRemoved;
        /// <summary>A thing appeared or may have changed.</summary>
        public event Action<Thing>? ThingChanged;
        public event Action<Thing>? ThingRemoved;
        /// <summary>Every event, once and in order, after the mirror has taken it in.</summary>
        public event Action<ServerEvent>? EventReceived;

        /// <summary>A being that is in both the old state and the new keeps its object.</summary>
        internal void Apply(StateUpdate update)
        {
            Clock.SetTick(update.Tick);
            if (update.Resets)
            {
                Clock.Confirm(update.Tick);
                if (Beings.Count == 0) Clock.Jump();
            }
            generation++;
            var added = new List<Being>();
            var removed = new List<Being>();
            foreach (BeingRow row in update.Beings) Put(row, added, removed);
            foreach ((Frame frame, NameTables names) in update.Details) ApplyDetails(frame, names);

            var goneThings = new Dictionary<string, Thing>();
            if (update.Resets)
            {
                for (int i = Beings.Count - 1; i >= 0; i--)
                {
                    if (Beings[i].generation != generation) Drop(Beings[i], removed);
                }
                goneThings = new Dictionary<string, Thing>(things);
                things.Clear();
            }
            foreach (Thing thing in update.Things)
            {
                things[thing.Name] = thing;
                goneThings.Remove(thing.Name);
            }

            foreach (Being being in removed) handlers.Raise(BeingRemoved, being);
            foreach (Being being in added) handlers.Raise(BeingAdded, being);
            foreach (Thing thing in goneThings.Values) handlers.Raise(ThingRemoved, thing);
            foreach (Thing thing in update.Things) handlers.Raise(ThingChanged, thing);
        }

        void Put(in BeingRow row, List<Being> added, List<Being> removed)
        {
            Being? being = Beings.Find(row.Id);
            // After a load, the id may be another being's.
            if (being == null || being.Name != row.Name || being.Vessel != row.Vessel)
            {
                if (being != null) Drop(being, removed);
                // A successor's state comes ahead of the event that despawns the last to have its name.
                if (row.Name != null && Beings.Find(row.Name) is Being namesake) Drop(namesake, removed);
                Beings.Add(being = new Being(Clock, row));
                added.Add(being);
            }
            (being.State, being.StateSince, being.Faction) = (row.State, row.Since, row.Faction);
            (being.IsPlayer, being.IsMenace, being.generation) = (row.IsPlayer, row.IsMenace, generation);
            being.AddLeg(row.Leg, row.Journey);
            being.layers?.Clear();
            being.effects?.Clear();
        }

        void Drop(Being being, List<Being> removed)
        {
            Beings.Remove(being);
            removed.Add(being);
        }

        void Remove(Being? being)
        {
            if (being == null) return;
            Beings.Remove(being);
            handlers.Raise(BeingRemoved, being);
        }

        void RemoveFromThings(string name)
        {
            if (!things.TryGetValue(name, out Thing? thing)) return;
            things.Remove(name);
            handlers.Raise(ThingRemoved, thing);
        }

        internal void ApplyLeft(JsonData message)
        {
            foreach (JsonData id in message["beings"].Items) Remove(Beings.Find(id.AsLong()));
            foreach (JsonData name in message["things"].Items) RemoveFromThings(name.AsText());
        }

        internal void ApplyBodyEvents(Frame frame, NameTables names)
        {
            Clock.SetTick(frame.Tick);
            for (int i = 0, count = frame.Count; i < count; i++)
            {
                int at = frame.Row(i);
                long tick = frame.Int64(at), id = frame.Int64(at + 8);
                string? state = names.State(frame.Int16(at + 16)), cue = names.Cue(frame.Int16(at + 20));
                EventKind kind = NameTables.Kind(frame.Bytes[at + 22]);
                Being? being = Beings.Find(id);
                if (kind == EventKind.Entered && being != null && state != null)
                {
                    if (cue != null) (being.layers ??= new Dictionary<string, LayerState>())[cue] = new LayerState(state, tick);
                    else (being.State, being.StateSince) = (state, tick);
                }
                Clock.Confirm(tick);
                if (EventReceived != null)
                {
                    string? previous = names.State(frame.Int16(at + 18)), cause = NameTables.Cause(frame.Bytes[at + 23]);
                    handlers.Raise(EventReceived, new ServerEvent(tick, kind, id, being, state, previous, cue, cause, null));
                }
                if (kind == EventKind.Despawned) Remove(being);
            }
        }

        internal void ApplySceneEvents(long tick, SceneEventRow[] rows)
        {
            Clock.SetTick(tick);
            // Other messages may follow with more of this tick's events, unless it has none.
            if (rows.Length == 0) Clock.Confirm(tick);
            for (int i = 0; i < rows.Length; i++)
            {
                ref SceneEventRow row = ref rows[i];
                Being? being = row.BeingId == null ? null : Beings.Find(row.BeingId.Value);
                switch (row.Kind)
                {
                    case EventKind.Moved when being != null:
                        being.Faction = row.Faction;
                        being.AddLeg(row.Leg, row.Journey);
                        break;
                    case EventKind.Thing:
                        handlers.Raise(ThingChanged, things[row.Thing!.Name] = row.Thing);
                        break;
                    case EventKind.Removed when row.BeingId == null:
                        RemoveFromThings(row.Data["name"].AsText());
                        break;
                    case EventKind.Setting:
                        Clock.SetDay(row.Data["day"]);
                        break;
                    case EventKind.Vessel when !row.Data["layers"].IsNull:
                        KeepLayers(row.Data["name"].AsText(), row.Data["layers"].ToArray(it => it.AsText()));
                        break;
                }
                Clock.Confirm(row.Tick);
                handlers.Raise(EventReceived, new ServerEvent(row.Tick, row.Kind, row.BeingId, being, null, null, null, null, row.Data));
            }
        }

        /// <summary>For a frame of needs, layers or effects.</summary>
        internal void ApplyDetails(Frame frame, NameTables names)
        {
            if (frame.Type == Frame.Needs)
            {
                ApplyNeeds(frame);
                return;
            }
            for (int i = 0; i < frame.Count; i++)
            {
                int at = frame.Row(i);
                if (!(Beings.Find(frame.Int64(at)) is Being being)) continue;
                float seconds = frame.Single(at + 8);
                long? ticks = float.IsNaN(seconds) ? (long?)null : (long)Math.Round((double)seconds * Clock.TickRate);
                if (frame.Type == Frame.Layers)
                {
                    if (names.Cue(frame.Int32(at + 20)) is string layer && names.State(frame.Int16(at + 16)) is string state)
                        (being.layers ??= new Dictionary<string, LayerState>())[layer] = new LayerState(state, frame.Tick - (ticks ?? 0));
                }
                else if (names.Cue(frame.Int16(at + 14)) is string effect)
                {
                    int stacks = frame.Int16(at + 12) & 0xFFFF;
                    if (stacks == 0) being.effects?.Remove(effect);
                    else (being.effects ??= new Dictionary<string, StatusEffect>())[effect] = new StatusEffect(stacks, frame.Tick + ticks);
                }
            }
        }

        void ApplyNeeds(Frame frame)
        {
            int count = frame.Count, values = Frame.HeaderSize + 8 * count, range = values + 8 * count;
            double min = frame.Double(range), max = frame.Double(range + 8);
            string need = JsonWriter.Utf8.GetString(frame.Bytes, range + 16, frame.Bytes.Length - range - 16);
            for (int i = 0; i < count; i++)
            {
                if (!(Beings.Find(frame.Int64(Frame.HeaderSize + 8 * i)) is Being being)) continue;
                double value = frame.Double(values + 8 * i);
                if (double.IsNaN(value)) being.needs?.Remove(need);
                else (being.needs ??= new Dictionary<string, NeedLevel>())[need] = new NeedLevel(value, min, max);
            }
        }

        void KeepLayers(string vessel, string[] layers)
        {
            foreach (Being being in Beings)
            {
                if (being.Vessel == vessel) KeepOnly(being.layers, layers);
            }
        }

        void KeepNeeds(string[] needs)
        {
            foreach (Being being in Beings) KeepOnly(being.needs, needs);
        }

        static void KeepOnly<T>(Dictionary<string, T>? entries, string[] keys)
        {
            if (entries == null) return;
            foreach (string key in new List<string>(entries.Keys))
            {
                if (Array.IndexOf(keys, key) < 0) entries.Remove(key);
            }
        }
    }
}
