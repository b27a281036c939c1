using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Enliven;

/// <summary>The first argument names a scenario of test_csharp.py. A failed check throws.</summary>
static partial class Program
{
    const string Token = "a-token-for-the-csharp-client";

    static int Main(string[] arguments)
    {
        // Players' machines write 1,5 for 1.5.
        var culture = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        (culture.NumberFormat.NumberDecimalSeparator, culture.NumberFormat.NumberGroupSeparator) = (",", ".");
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.CurrentCulture = culture;
        var scenarios = new Dictionary<string, Action<string[]>>
        {
            ["json"] = Json, ["calls"] = Calls, ["mirror"] = Mirror, ["errors"] = Errors, ["crash"] = Crash,
            ["outages"] = Outages, ["smooth"] = Smooth, ["movement"] = Movement, ["dialogue"] = Dialogue,
            ["sidecar"] = StartSidecar, ["manual"] = Manual, ["restart"] = Restart,
        };
        try
        {
            scenarios[arguments[0]](arguments.Skip(1).ToArray());
            return 0;
        }
        catch (Exception error)
        {
            Console.Error.WriteLine(error);
            return 1;
        }
    }

    static void Check(bool holds, object detail = null)
    {
        if (!holds) throw new Exception($"The check failed. {detail}");
    }

    static void Equal<T>(T found, T expected) => Check(Equals(found, expected), $"Expected {expected}, but found {found}.");

    static void Near(Point3 found, Point3 expected, float within = 0.001f) =>
        Check(found.DistanceTo(expected) <= within, $"Expected {expected}, but found {found}.");

    static T Throws<T>(Action action) where T : Exception
    {
        try { action(); }
        catch (T error) { return error; }
        throw new Exception($"No {typeof(T)} was thrown.");
    }

    static EnlivenException Refusal(Reply reply) => Throws<EnlivenException>(reply.Wait);

    static string Joined<T>(IEnumerable<T> items) => string.Join(" | ", items);

    /// <summary>A game's loop.</summary>
    static void Until(EnlivenClient client, Func<bool> isDone, Action frame = null)
    {
        for (var time = Stopwatch.StartNew(); !isDone(); Thread.Sleep(2))
        {
            Check(time.Elapsed.TotalSeconds < 60, "It took too long.");
            client.Poll();
            frame?.Invoke();
        }
    }

    static void Run(EnlivenClient client, Task task)
    {
        Until(client, () => task.IsCompleted);
        task.GetAwaiter().GetResult();
    }

    static void Settle(EnlivenClient client, Action frame = null)
    {
        long tick = client.Step(0).Wait();
        Until(client, () => client.Clock.RenderTick == tick, frame);
    }

    /// <summary>Has the Python test do something, and waits until it has.</summary>
    static void Ask(string action)
    {
        Console.WriteLine($"> {action}");
        Console.ReadLine();
    }

    static void Json(string[] _)
    {
        for (string line; (line = Console.ReadLine()) != null;)
        {
            try { Console.WriteLine(JsonData.Parse(line)); }
            catch (FormatException) { Console.WriteLine("invalid"); }
        }
        Equal(new JsonData { ["a"] = 0.1f, ["b"] = null, ["c"] = new Point3(1.5f, 2) }.ToString(), "{\"a\":0.1,\"b\":null,\"c\":{\"x\":1.5,\"y\":2}}");
        Equal(JsonData.Array(76561198012345679UL, 7u, (ushort)6, (short)-5, (byte)4, (sbyte)-3).ToString(), "[76561198012345679,7,6,-5,4,-3]");
        Throws<ArgumentException>(() => JsonData.Array(ulong.MaxValue));
        Equal(EnlivenClient.Route("beings", "a/\ud83d"), "/v1/beings/a%2F%EF%BF%BD");
        Throws<ArgumentException>(() => JsonData.Array(double.NaN));
        Throws<InvalidCastException>(() => JsonData.Null["shared"] = 1);
        var loop = new JsonData();
        loop["self"] = loop;
        Throws<ArgumentException>(() => loop.ToString());
    }

    static void StartSidecar(string[] command)
    {
        string[] With(params string[] more) => command.Skip(1).Concat(more).ToArray();
        Check(Throws<EnlivenException>(() => Sidecar.Start("./no-such-program")).Message.Contains("no-such-program"));
        string failure = Throws<EnlivenException>(() => Sidecar.Start(command[0], With("no \"such\" scene's.yaml"))).Message;
        Check(failure.Contains("exited with status") && failure.Contains("such") && failure.Contains("scene's.yaml"), failure);

        string[] arguments = With("noisy_game:game", "--lockstep", "--data", "a sävé");
        using Sidecar first = Sidecar.StartAsync(command[0], arguments).Result;
        using EnlivenClient client = first.Connect();
        client.Subscribe();
        client.Spawn("humanoid", "ada").Wait();
        Check(first.Log.Length == 16_000 && first.ExitCode == null, first.Log.Length);

        Process.GetProcessById(first.Pid).Kill();
        Until(client, () => first.ExitCode != null);
        client.Spawn("humanoid", "bo");
        Sidecar second = Sidecar.Start(command[0], arguments);
        client.Redirect(second.Url, second.Token);
        Until(client, () => client.Beings.Count == 2);
        second.Dispose();
        Equal(second.ExitCode, 0);
    }
}
