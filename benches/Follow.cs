using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Threading;
using Enliven;

/// <summary>Follows wandering beings at 60 frames a second, and prints what each frame cost the game's thread.</summary>
static class Follow
{
    [DllImport("libc")]
    static extern int clock_gettime(int clock, long[] time);

    static readonly long[] Time = new long[2];

    static double ThreadMilliseconds()
    {
        const int LinuxThreadClock = 3;
        if (clock_gettime(LinuxThreadClock, Time) != 0) throw new PlatformNotSupportedException("This needs Linux.");
        return Time[0] * 1e3 + Time[1] / 1e6;
    }

    // Both runtimes have this method, though .NET Standard 2.0 doesn't.
    static readonly Func<long> Allocated =
        (Func<long>)Delegate.CreateDelegate(typeof(Func<long>), typeof(GC), "GetAllocatedBytesForCurrentThread");

    static void Main(string[] arguments)
    {
        using var client = new EnlivenClient(arguments[0]);
        int frames = int.Parse(arguments[1]), events = 0;
        client.EventReceived += _ => events++;
        client.Subscribe().Wait();
        var places = new Point3[client.Beings.Count];
        List<double> wall = new List<double>(), processor = new List<double>();
        long allocated = 0, moves = 0, firstTick = 0;
        var stopwatch = Stopwatch.StartNew();
        for (int frame = -120; frame < frames; frame++)
        {
            if (frame == 0) (events, allocated, moves, firstTick) = (0, 0, 0, client.Clock.Tick);
            double began = stopwatch.Elapsed.TotalMilliseconds, used = ThreadMilliseconds();
            client.Poll();
            long before = Allocated();
            int index = 0;
            foreach (Being being in client.Beings)
            {
                Point3 place = being.Position;
                if (place != places[index]) moves++;
                places[index++] = place;
            }
            allocated += Allocated() - before;
            double spent = stopwatch.Elapsed.TotalMilliseconds - began;
            used = ThreadMilliseconds() - used;
            if (frame >= 0)
            {
                wall.Add(spent);
                processor.Add(used);
            }
            Thread.Sleep(Math.Max(0, (int)(16.7 - spent)));
        }
        Console.WriteLine(new JsonData
        {
            ["wall"] = JsonData.Array(wall, it => it), ["processor"] = JsonData.Array(processor, it => it),
            ["beings"] = places.Length, ["allocated"] = allocated, ["moves"] = moves, ["events"] = events,
            ["ticks"] = client.Clock.Tick - firstTick,
        });
    }
}
