#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;

    /// <summary>A position in metres. X and Y are the ground, and Z is height.</summary>
    public readonly struct Point3 : IEquatable<Point3>
    {
        public readonly float X, Y, Z;

        public Point3(float x, float y, float z = 0)
        {
            X = x;
            Y = y;
            Z = z;
        }

        /// <summary>The distance along the ground, as the server measures it.</summary>
        public float DistanceTo(Point3 other)
        {
            double x = other.X - X, y = other.Y - Y;
            return (float)Math.Sqrt(x * x + y * y);
        }

        public bool Equals(Point3 other) => X == other.X && Y == other.Y && Z == other.Z;

        public override bool Equals(object? other) => other is Point3 point && Equals(point);

        public override int GetHashCode() => (X, Y, Z).GetHashCode();

        public override string ToString() =>
            FormattableString.Invariant($"({X:0.##}, {Y:0.##}") + (Z == 0 ? ")" : FormattableString.Invariant($", {Z:0.##})"));

        public static bool operator ==(Point3 a, Point3 b) => a.Equals(b);

        public static bool operator !=(Point3 a, Point3 b) => !a.Equals(b);
    }

    /// <summary>Where a being is going.</summary>
    public sealed class Journey
    {
        public Point3 To { get; }
        /// <summary>Metres a second of game time.</summary>
        public float Speed { get; }
        /// <summary>If the game owns movement, how near to <see cref="To"/> is near enough.</summary>
        public float Within { get; }
        /// <summary>On a map, the next points of the path after <see cref="To"/>.</summary>
        public IReadOnlyList<Point3> Corners { get; }
        /// <summary>Whether the server is asking the game to move the being.</summary>
        public bool IsMovedByGame { get; }

        internal Journey(JsonData json)
        {
            To = json["to"].AsPoint();
            Speed = (float)json["speed"].AsDouble();
            IsMovedByGame = !json["within"].IsNull;
            Within = IsMovedByGame ? (float)json["within"].AsDouble() : 0;
            Corners = json["corners"].ToArray(it => it.AsPoint());
        }
    }

    /// <summary>The server's clock, and the slightly earlier time at which beings are drawn.</summary>
    public sealed class ServerClock
    {
        const double GlideSeconds = 0.1, FewestTicksToCorrectIn = 10, SecondsInADay = 86400;

        readonly double delay;
        // The latest tick before which every move has been received.
        long confirmed;
        double dayTicks, dayStart;

        internal ServerClock(TimeSpan delay) => this.delay = delay.TotalSeconds;

        /// <summary>The latest tick that the server has told of.</summary>
        public long Tick { get; private set; }
        /// <summary>The tick, with a fraction, that <see cref="Being.Position"/> shows. It never passes <see cref="Tick"/>.</summary>
        public double RenderTick { get; private set; }
        public int TickRate { get; private set; } = 20;
        public double Speed { get; private set; } = 1;
        public bool IsPaused { get; private set; }
        public bool IsLockstep { get; private set; }
        public bool IsRunning => !IsPaused && !IsLockstep;
        /// <summary>Seconds by which the server's last tick was late.</summary>
        public double Behind { get; private set; }
        /// <summary>Why the server can't write to its disk, or null.</summary>
        public string? Trouble { get; private set; }

        /// <summary>The time of day at <see cref="RenderTick"/>, or null if the scene has no day.</summary>
        public TimeSpan? TimeOfDay => dayTicks == 0
            ? (TimeSpan?)null
            : TimeSpan.FromSeconds((dayStart + RenderTick * SecondsInADay / dayTicks) % SecondsInADay);

        internal void ReadHello(JsonData hello)
        {
            TickRate = hello["tick_rate"].AsInt();
            SetDay(hello["day"]);
            SetTick(hello["tick"].AsLong());
        }

        internal void ReadClock(JsonData clock)
        {
            IsPaused = clock["paused"].AsBool();
            IsLockstep = clock["lockstep"].AsBool();
            Speed = clock["speed"].AsDouble();
            Behind = clock["behind"].AsDouble();
            Trouble = clock["trouble"].AsString();
            SetTick(clock["tick"].AsLong());
        }

        internal void SetDay(JsonData day) =>
            (dayTicks, dayStart) = day.IsNull ? (0, 0) : (day["ticks"].AsDouble(), day["start"].AsDouble());

        /// <summary>The tick goes back after a load, or a crash that lost ticks.</summary>
        internal void SetTick(long tick)
        {
            Tick = tick;
            confirmed = Math.Min(confirmed, tick);
            RenderTick = Math.Min(RenderTick, tick);
        }

        internal void Confirm(long tick)
        {
            confirmed = Math.Max(confirmed, tick);
            Tick = Math.Max(Tick, tick);
        }

        /// <summary>For when there is no earlier picture to go on from.</summary>
        internal void Jump() => RenderTick = confirmed;

        /// <summary>Never passes the confirmed tick, so no position is a guess that must be taken back.</summary>
        internal void Advance(double seconds)
        {
            double gap = confirmed - RenderTick, ticks;
            if (IsRunning)
            {
                double rate = TickRate * Speed, excess = gap - (1 + delay * rate);
                // Ticks arrive in steps, so the pace is corrected gently. Over a second behind, it skips.
                double pace = 1 + (excess - rate * seconds) / Math.Max(rate, FewestTicksToCorrectIn);
                ticks = excess > Math.Max(rate, TickRate) ? excess : rate * seconds * Math.Max(pace, 0.5);
            }
            else
            {
                ticks = Math.Max(TickRate, gap / GlideSeconds) * seconds;
            }
            RenderTick = Math.Min(confirmed, RenderTick + ticks);
        }
    }
}
