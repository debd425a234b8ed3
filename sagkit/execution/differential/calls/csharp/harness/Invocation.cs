using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.ExceptionServices;
using System.Text.RegularExpressions;

namespace Sagkit {
    /// A failure that is not part of a function's behaviour.
    class Failure : Exception {
        public Failure(string message) : base(message) {}
    }

    /// Makes the calls of one request, and describes the last.
    class Invocation {
        const int MaxVariable = 2000, MaxMessage = 300, MaxAllocated = 80 << 20;

        public static int Run;
        public static bool HasFailedAssertion;
        static long mostSteps;

        public Unit Unit;
        public List<Callee> Callees;
        public Queue<string> Words;
        object receiver;

        /// Calls a function with a full budget of steps.
        public static object Call(MethodBase function, object receiver, object[] arguments) {
            mostSteps = Math.Max(mostSteps, Probes.Steps);
            if (mostSteps <= Probes.MaxSteps) Probes.Steps = 0;
            try {
                return function is ConstructorInfo constructor ? constructor.Invoke(arguments) : function.Invoke(receiver, arguments);
            } catch (TargetInvocationException wrapper) {
                ExceptionDispatchInfo.Capture(wrapper.InnerException).Throw();
                throw;
            }
        }

        public static string Described(Exception error) {
            if (error is Failure) return error.Message;
            string message = error.Message.Substring(0, Math.Min(error.Message.Length, MaxMessage));
            return $"{error.GetType().Name}: {(message.Contains("unit_") ? Regex.Replace(message, @"unit_\d+\.", "") : message)}";
        }

        static bool IsDefined(Exception error) =>
            !(error is Failure || error is OutOfMemoryException || error is StackOverflowException || error is TypeInitializationException);

        static string Whole(string json) => json ?? throw new Failure("its output is too long");

        /// The fields of the reply.
        public string Outcome(int run, long maxSteps) {
            Run = run;
            HasFailedAssertion = false;
            mostSteps = Probes.Steps = 0;
            Probes.MaxSteps = maxSteps;
            Probes.Clear();
            string fields;
            try {
                fields = Calls();
            } catch (Exception error) {
                fields = $"\"error\":{Json.Quoted(Described(error))},{Probes.Report()}";
            }
            long steps = Math.Max(mostSteps, Probes.Steps);
            Probes.MaxSteps = long.MaxValue;
            return steps > maxSteps ? $"\"overrun\":true,\"steps\":{maxSteps},{Probes.Report()}" : $"{fields},\"steps\":{steps}";
        }

        object[] ArgumentsOf(Callee callee) =>
            Shape.ReadAll(callee.Parameters, Words).Concat(callee.Function.GetParameters().Skip(callee.Parameters.Length).Select(_ => Type.Missing)).ToArray();

        string Calls() {
            Callee last = Callees.Last();
            receiver = last.Receiver?.Read(Words);
            foreach (Callee earlier in Callees.Take(Callees.Count - 1)) Call(earlier.Function, receiver, ArgumentsOf(earlier));
            object[] arguments = ArgumentsOf(last);
            var before = Variables();
            Probes.Clear();
            Printed.Writer.Clear();
            long memory = GC.GetTotalMemory(false);
            string ending;
            try {
                ending = "\"result\":" + Whole(Json.Of(Call(last.Function, receiver, arguments), Json.MaxReply, isResult: true));
            } catch (Exception thrown) when (IsDefined(thrown)) {
                ending = "\"thrown\":" + Json.Quoted(Described(thrown));
            }
            // Mono's heap has no limit, and a huge array costs nothing until it is used.
            if (GC.GetTotalMemory(false) - memory > MaxAllocated) {
                GC.Collect();
                throw new OutOfMemoryException();
            }
            if (HasFailedAssertion) throw new Failure("an assertion failed");
            string observed = $"{Probes.Report()},\"printed\":{Whole(Json.Of(Printed.Writer.Text, Json.MaxReply))}";
            string after = Whole(Json.Of(arguments.Take(last.Parameters.Length).ToArray(), Json.MaxReply));
            var changes = Variables().Zip(before, (now, then) => now.json == null || now.json == then.json ? null : $"{Json.Quoted(now.name)}:{now.json}");
            return $"{ending},{observed},\"after\":{after},\"changes\":{{{string.Join(",", changes.Where(change => change != null))}}}";
        }

        /// The unit's static fields and the receiver's fields. The JSON of one that is too long is null.
        List<(string name, string json)> Variables() {
            var fields = Unit.Statics.Concat(Json.FieldsOf(receiver?.GetType()).Where(field => Json.IsOwn(field.DeclaringType)));
            var variables = fields.Select(field => (Json.NameOf(field), Json.Of(field.GetValue(receiver), MaxVariable))).ToList();
            if (receiver != null && Json.InheritsItems(receiver.GetType())) variables.Add(("items", Json.Of(receiver, MaxVariable)));
            return variables;
        }
    }
}
