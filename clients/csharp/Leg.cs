#nullable enable
namespace Enliven.Internal
{
    using System;

    /// <summary>A straight stretch of a being's path, or a stay, from one tick until the next leg.</summary>
    readonly struct Leg
    {
        public readonly long Tick;
        public readonly Point3 From, To;
        /// <summary>How many ticks it takes, or 0 for a stay.</summary>
        readonly float length;
        readonly float wholeLength;

        public Leg(long tick, Point3 from, Journey? journey, int tickRate)
        {
            bool moves = journey != null && !journey.IsMovedByGame && journey.Speed > 0;
            Tick = tick;
            From = from;
            To = moves ? journey!.To : from;
            length = moves ? from.DistanceTo(To) / journey!.Speed * tickRate : 0;
            wholeLength = (float)Math.Ceiling(length);
        }

        public Point3 At(double tick)
        {
            double elapsed = tick - Tick, last = wholeLength - 1;
            if (elapsed <= 0) return From;
            if (elapsed >= wholeLength) return To;
            // The last step is a short one. Spread over its whole tick, it leaves no halt at a corner.
            if (elapsed > last) elapsed = last + (elapsed - last) * (length - last);
            float share = (float)(elapsed / length);
            return new Point3(
                From.X + (To.X - From.X) * share, From.Y + (To.Y - From.Y) * share, From.Z + (To.Z - From.Z) * share);
        }

        public Point3 VelocityAt(double tick, int tickRate)
        {
            if (tick < Tick || tick >= Tick + (double)wholeLength) return default;
            float scale = tickRate / length;
            return new Point3((To.X - From.X) * scale, (To.Y - From.Y) * scale, (To.Z - From.Z) * scale);
        }
    }
}
