using System;
using Enliven;

/// <summary>A game that starts a frozen server, spawns a being or finds it, and waits for a line.</summary>
static class FrozenGame
{
    static void Main(string[] arguments)
    {
        using Sidecar sidecar = Sidecar.Start(arguments[0], "--data", "save", "--lockstep");
        using EnlivenClient client = sidecar.Connect();
        BeingDetails hero = (arguments[1] == "new" ? client.Spawn("humanoid", "hero", new Point3(2.5f, 0.5f)) : client.GetBeing("hero")).Wait();
        Console.WriteLine($"{sidecar.Pid} {hero.Id}");
        Console.ReadLine();
    }
}
