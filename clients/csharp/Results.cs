#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;

    /// <summary>A request was refused, or got no response.</summary>
    public sealed class EnlivenException : Exception
    {
        /// <summary>The HTTP status of a refusal, or 0.</summary>
        public int Status { get; }
        /// <summary>One of the server's error codes, such as <c>not_found</c>, or one of the client's.</summary>
        public string Code { get; }
        /// <summary>The server's whole error, with any <c>faults</c> or <c>kind</c>.</summary>
        public JsonData Details { get; } = JsonData.Null;
        /// <summary>True if the request was sent and the server may have carried it out.</summary>
        public bool MayHaveRun { get; }

        internal EnlivenException(string code, string message, bool mayHaveRun = false, Exception? cause = null)
            : base(message, cause) => (Code, MayHaveRun) = (code, mayHaveRun);

        internal EnlivenException(int status, JsonData error)
            : base(error["message"].AsString() ?? $"The server responded with status {status}.")
        {
            (Status, Code, Details) = (status, error["error"].AsString() ?? "http", error);
            MayHaveRun = status >= 500 && status != 503;
        }
    }

    public enum ProposalOutcome { Accepted, Redirected, Queued, Rejected }

    /// <summary>A body's answer to a proposal.</summary>
    public readonly struct Verdict
    {
        public readonly ProposalOutcome Outcome;
        /// <summary>Such as <c>busy</c> or <c>cooldown</c>, or null.</summary>
        public readonly string? Reason;
        /// <summary>Seconds until the lock opens or the cooldown ends, or null.</summary>
        public readonly double? Wait;

        internal Verdict(JsonData json)
        {
            Outcome = json["outcome"].AsText() switch
            {
                "accepted" => ProposalOutcome.Accepted,
                "redirected" => ProposalOutcome.Redirected,
                "queued" => ProposalOutcome.Queued,
                _ => ProposalOutcome.Rejected,
            };
            (Reason, Wait) = (json["reason"].AsString(), json["wait"].AsOptionalDouble());
        }

        public bool IsRejected => Outcome == ProposalOutcome.Rejected;
    }

    /// <summary>Whether a skill was started. An accepted one ends with a <see cref="EventKind.SkillEnded"/> event.</summary>
    public sealed class SkillResult
    {
        internal SkillResult(JsonData json) => Data = json;

        public bool Accepted => Data["accepted"].AsBool();
        public string? FinalState => Data["finalState"].AsString();
        public string? Reason => Data["reason"].AsString();
        public string? Message => Data["message"].AsString();
        /// <summary>The whole tool result.</summary>
        public JsonData Data { get; }
    }

    /// <summary>A being as it was when the server responded.</summary>
    public sealed class BeingDetails
    {
        internal BeingDetails(JsonData json)
        {
            Needs = json["needs"].ToDictionary(it => it.AsDouble());
            Flags = json["flags"].ToDictionary(it => it.AsBool());
            Inventory = json["inventory"].ToArray(it => it.AsText());
            Data = json;
        }

        public long Id => Data["id"].AsLong();
        public string? Name => Data["name"].AsString();
        public string State => Data["state"].AsText();
        /// <summary>The origin for a being of the crowd.</summary>
        public Point3 Position => Data["position"].IsNull ? default : Data["position"].AsPoint();
        /// <summary>The running skill, or null.</summary>
        public string? Skill => Data["skill"].AsString();
        public IReadOnlyDictionary<string, double> Needs { get; }
        public IReadOnlyDictionary<string, bool> Flags { get; }
        /// <summary>The names of the things that it carries.</summary>
        public IReadOnlyList<string> Inventory { get; }
        /// <summary>All of its fields.</summary>
        public JsonData Data { get; }
    }

    /// <summary>One sentence of a line that a model is still writing.</summary>
    public sealed class Sentence
    {
        internal Sentence(JsonData json, string npc, string? player)
        {
            (Npc, Player, Text, Emotion) = (npc, player, json["text"].AsString() ?? "", json["emotion"].AsString());
            (Line, IsCancelled) = (json["line"].IsNull ? 0 : json["line"].AsLong(), json["cancelled"].AsBool());
        }

        public string Npc { get; }
        public string? Player { get; }
        public string Text { get; }
        /// <summary>happy, sad, angry, laugh, cry or null.</summary>
        public string? Emotion { get; }
        /// <summary>In a scene, the number that the sentences of one line share.</summary>
        public long Line { get; }
        /// <summary>The line will never be said, so take back its earlier sentences.</summary>
        public bool IsCancelled { get; }
    }

    /// <summary>Where an NPC's machines stand with a player, and how they got there.</summary>
    public class MachineResult
    {
        internal MachineResult(JsonData json)
        {
            Variables = json["variables"].ToDictionary(it => it.AsDouble());
            Quests = json["quests"].ToDictionary(it => it.AsText());
            Decisions = json["decisions"].ToArray(it => new MachineDecision(it));
            Data = json;
        }

        /// <summary>Null if the NPC has no machine of its own.</summary>
        public string? State => Data["state"].AsString();
        public IReadOnlyDictionary<string, double> Variables { get; }
        /// <summary>Each quest's state, by its name.</summary>
        public IReadOnlyDictionary<string, string> Quests { get; }
        /// <summary>The transitions that the request caused.</summary>
        public IReadOnlyList<MachineDecision> Decisions { get; }
        /// <summary>The whole response.</summary>
        public JsonData Data { get; }
    }

    /// <summary>An NPC's answer to a player.</summary>
    public sealed class DialogueReply : MachineResult
    {
        internal DialogueReply(JsonData json) : base(json)
        {
            if (!json["error"].IsNull) Error = new EnlivenException(0, json["error"]);
        }

        public string Text => Data["text"].AsString() ?? "";
        public string? Emotion => Data["emotion"].AsString();
        /// <summary>Whether the text is one of the state's lines, in place of the model's.</summary>
        public bool IsScripted => Data["scripted"].AsBool();
        /// <summary>How the model or the judge failed, if there was a line or a decision to give all the same.</summary>
        public EnlivenException? Error { get; }
    }

    /// <summary>A transition that a MemoirFSM took.</summary>
    public sealed class MachineDecision
    {
        internal MachineDecision(JsonData json) => Data = json;

        public string? Previous => Data["previous"].AsString();
        public string? State => Data["state"].AsString();
        public string? Condition => Data["condition"].AsString();
        /// <summary>The quest that it belongs to, or null for the NPC's own machine.</summary>
        public string? Quest => Data["quest"].AsString();
        /// <summary>By kind, how many things the NPC takes from the player.</summary>
        public IReadOnlyDictionary<string, int> Takes => Data["takes"].ToDictionary(it => it.AsInt());
        /// <summary>By kind, how many things the NPC gives the player.</summary>
        public IReadOnlyDictionary<string, int> Gives => Data["gives"].ToDictionary(it => it.AsInt());
        public JsonData Data { get; }
    }
}
