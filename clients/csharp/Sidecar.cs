#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;
    using System.ComponentModel;
    using System.Diagnostics;
    using System.IO;
    using System.Linq;
    using System.Text;
    using System.Threading;
    using System.Threading.Tasks;
    using Enliven.Internal;

    /// <summary>
    /// A server that the game has started. It runs until <see cref="Dispose"/>, or until the game exits or crashes,
    /// either of which closes its standard input.
    /// </summary>
    public sealed class Sidecar : IDisposable
    {
        const int LogLength = 16_000;

        static readonly TimeSpan StartTimeout = TimeSpan.FromSeconds(60), StopTimeout = TimeSpan.FromSeconds(25);

        readonly Process process;
        readonly StringBuilder log = new StringBuilder(), firstLine = new StringBuilder();
        readonly ManualResetEventSlim hasFirstLine = new ManualResetEventSlim();
        readonly Thread errorReader;
        int? exitCode;
        bool isDisposed;

        public string Url { get; } = "";
        public string Token { get; } = "";
        /// <summary>The id of the server's process.</summary>
        public int Pid { get; }

        /// <summary>Null while it runs.</summary>
        public int? ExitCode => exitCode ??= !isDisposed && process.HasExited ? process.ExitCode : (int?)null;

        /// <summary>The end of what it has written to its standard error.</summary>
        public string Log
        {
            get { lock (log) return log.ToString(); }
        }

        /// <summary>Runs the program with the arguments and <c>--sidecar</c>, and blocks until the server is ready.</summary>
        /// <exception cref="EnlivenException">It didn't start. The message has its error output.</exception>
        public static Sidecar Start(string program, params string[] arguments) => new Sidecar(program, arguments, StartTimeout);

        /// <summary>As <see cref="Start(string, string[])"/>, with another timeout than a minute.</summary>
        public static Sidecar Start(string program, IEnumerable<string> arguments, TimeSpan timeout) => new Sidecar(program, arguments, timeout);

        /// <summary>As <see cref="Start(string, string[])"/>, without blocking.</summary>
        public static Task<Sidecar> StartAsync(string program, params string[] arguments) =>
            Task.Factory.StartNew(() => Start(program, arguments), CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

        Sidecar(string program, IEnumerable<string> arguments, TimeSpan timeout)
        {
            var info = new ProcessStartInfo(program, string.Join(" ", arguments.Append("--sidecar").Select(Quote)))
            {
                UseShellExecute = false,
                CreateNoWindow = true,
                RedirectStandardInput = true,
                RedirectStandardOutput = true,
                RedirectStandardError = true,
                StandardOutputEncoding = JsonWriter.Utf8,
                StandardErrorEncoding = JsonWriter.Utf8,
            };
            try
            {
                process = Process.Start(info)!;
            }
            catch (Win32Exception error)
            {
                throw new EnlivenException("sidecar", $"\"{program}\" couldn't be run: {error.Message}", false, error);
            }
            // The threads also keep this object alive, and with it the server's standard input.
            errorReader = Drain(process.StandardError, KeepInLog);
            Drain(process.StandardOutput, KeepFirstLine);

            if (!hasFirstLine.Wait(timeout)) throw Abandon(program, $"wasn't ready after {timeout.TotalSeconds} s");
            string line = firstLine.ToString().Trim();
            if (line == "") throw Abandon(program, process.WaitForExit(5000) ? $"exited with status {process.ExitCode}" : "printed no address");
            try
            {
                JsonData address = JsonData.Parse(line);
                (Url, Token, Pid) = (address["url"].AsText(), address["token"].AsText(), address["pid"].AsInt());
            }
            catch (Exception error) when (error is FormatException or InvalidCastException)
            {
                throw Abandon(program, $"printed \"{line}\" in place of its address");
            }
        }

        /// <summary>A new client of this server.</summary>
        public EnlivenClient Connect(ClientOptions? options = null) => new EnlivenClient(Url, Token, options);

        /// <summary>Has the server save and exit, and waits for that. After 25 seconds it kills it.</summary>
        public void Dispose() => Stop(StopTimeout);

        void Stop(TimeSpan timeout)
        {
            if (isDisposed) return;
            try
            {
                process.StandardInput.Close();
            }
            catch (IOException)
            {
                // It has exited already.
            }
            if (!process.WaitForExit((int)timeout.TotalMilliseconds))
            {
                try
                {
                    process.Kill();
                }
                catch (Exception error) when (error is InvalidOperationException or Win32Exception)
                {
                    // It has exited meanwhile.
                }
                process.WaitForExit(5000);
            }
            errorReader.Join(1000);
            exitCode = ExitCode;
            isDisposed = true;
            process.Dispose();
        }

        EnlivenException Abandon(string program, string what)
        {
            Stop(TimeSpan.Zero);
            return new EnlivenException("sidecar", $"\"{program}\" {what}.\n{Log}".TrimEnd());
        }

        /// <summary>Reads a pipe to its end, since a full one would block the server. The end is passed on as no text.</summary>
        static Thread Drain(StreamReader pipe, Action<string> keep)
        {
            var thread = new Thread(() =>
            {
                // A StreamReader waits to fill its caller's buffer, which would hold the address back.
                var bytes = new byte[4096];
                var letters = new char[bytes.Length + 4];
                Decoder decoder = JsonWriter.Utf8.GetDecoder();
                try
                {
                    for (int count; (count = pipe.BaseStream.Read(bytes, 0, bytes.Length)) > 0;)
                    {
                        int length = decoder.GetChars(bytes, 0, count, letters, 0);
                        if (length > 0) keep(new string(letters, 0, length));
                    }
                }
                catch (Exception error) when (error is IOException or ObjectDisposedException)
                {
                    // The process has been disposed.
                }
                keep("");
            })
            { IsBackground = true, Name = "enliven sidecar" };
            thread.Start();
            return thread;
        }

        void KeepInLog(string text)
        {
            lock (log) log.Append(text).Remove(0, Math.Max(0, log.Length - LogLength));
        }

        void KeepFirstLine(string text)
        {
            if (hasFirstLine.IsSet) return;
            int end = text.IndexOf('\n');
            firstLine.Append(text, 0, end < 0 ? text.Length : end);
            if (end >= 0 || text == "" || firstLine.Length > LogLength) hasFirstLine.Set();
        }

        /// <summary>By the rules of Windows, which .NET follows on every system.</summary>
        static string Quote(string argument)
        {
            var quoted = new StringBuilder("\"");
            int slashes = 0;
            foreach (char letter in argument)
            {
                if (letter == '"') quoted.Append('\\', slashes + 1);
                quoted.Append(letter);
                slashes = letter == '\\' ? slashes + 1 : 0;
            }
            return quoted.Append('\\', slashes).Append('"').ToString();
        }
    }
}
