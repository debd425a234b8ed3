using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text;
using System.Threading;

namespace Sagkit {
    /// Standard output. There is only one, which cannot be closed, because a class may keep it in a static field.
    class Printed : TextWriter {
        public static readonly Printed Writer = new Printed();
        public readonly StringBuilder Text = new StringBuilder();

        public override Encoding Encoding => Encoding.UTF8;
        public override void Write(char letter) { if (Text.Length <= Json.MaxReply) Text.Append(letter); }
        public void Clear() => Text.Clear();
    }

    /// Mono's own listener ignores a failed assertion.
    class Assertions : DefaultTraceListener {
        public override void Fail(string message, string detail) {
            Invocation.HasFailedAssertion = true;
            throw new Failure("an assertion failed");
        }
    }

    /// Calls C# methods. `protocol.py` describes the requests and the replies.
    static class Harness {
        const int StackBytes = 16 << 20, PollMilliseconds = 50;
        // Loading a unit has a limit of its own. A call may be the first to need some code, and gets time to compile it.
        const double LoadingSeconds = 10, WarmUpSeconds = 0.4;
        static readonly Stream Replies = Console.OpenStandardOutput();

        // Each change of `stage` starts a new period of `seconds`.
        static volatile int stage;
        static double seconds = LoadingSeconds;

        static void Allow(double limit) {
            lock (Replies) {
                seconds = limit;
                stage++;
            }
        }

        static void Reply(string fields) {
            byte[] line = Encoding.ASCII.GetBytes($"\nsagkit{{{fields}}}\n");
            lock (Replies) {
                Allow(LoadingSeconds);
                Replies.Write(line, 0, line.Length);
            }
        }

        static string Answer(Queue<string> words) {
            int run = int.Parse(words.Dequeue());
            long maxSteps = long.Parse(words.Dequeue());
            double limit = double.Parse(words.Dequeue(), CultureInfo.InvariantCulture);
            var addresses = Enumerable.Range(0, int.Parse(words.Dequeue())).Select(_ => words.Dequeue()).ToList();
            Unit unit = Unit.Fresh(addresses[0].Split('#')[0], run);
            List<Callee> callees = addresses.ConvertAll(unit.Callee);
            if (run == 0) return $"\"parameters\":{Shape.Describe(callees[0].Parameters)},\"receiver\":{callees[0].Receiver?.Described ?? "null"}";
            Allow(limit + WarmUpSeconds);
            return new Invocation {Unit = unit, Callees = callees, Words = words}.Outcome(run, maxSteps);
        }

        static void Serve() {
            var requests = new StreamReader(Console.OpenStandardInput());
            Console.SetOut(Printed.Writer);
            TextWriter output = Console.Out;
            for (string line; (line = requests.ReadLine()) != null; ) {
                if (Console.Out != output) Console.SetOut(output);
                CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
                try {
                    Reply(Answer(new Queue<string>(line.Split(' '))));
                } catch (Exception error) {
                    Reply($"\"error\":{Json.Quoted(Invocation.Described(error))},\"on_loading\":true");
                }
            }
        }

        /// Ends the process when a stage has used its time. Sleeping counts, and waiting for a processor does not.
        static void Watch(Thread worker) {
            int watched = -1;
            double began = -1, slept = 0;
            while (!worker.Join(PollMilliseconds)) {
                if (watched != stage) {
                    watched = stage;
                    began = -1;
                    slept = 0;
                    continue;
                }
                double used = Process.GetCurrentProcess().TotalProcessorTime.TotalSeconds;
                if (began < 0) began = used;
                if (worker.ThreadState.HasFlag(System.Threading.ThreadState.WaitSleepJoin)) slept += PollMilliseconds / 1e3;
                lock (Replies) {
                    if (watched != stage || used - began + slept <= seconds) continue;
                    Reply("\"overrun\":true");
                    Process.GetCurrentProcess().Kill();
                }
            }
        }

        static void Main() {
            CultureInfo.DefaultThreadCurrentCulture = CultureInfo.InvariantCulture;
            Console.SetIn(TextReader.Null);
            Console.SetError(TextWriter.Null);
            Trace.Listeners.Clear();
            Trace.Listeners.Add(new Assertions());
            var worker = new Thread(Serve, StackBytes);
            worker.Start();
            Watch(worker);
            Environment.Exit(0);
        }
    }
}
