using System;
using System.Collections.Generic;
using System.Linq;

namespace Sagkit {
    /// The probes that `probes.py` inserts and describes.
    public static class Probes {
        const int Below = 1, Equal = 2, Above = 4, OneBelow = 8, OneAbove = 16;

        struct Operand {
            public int Slot;
            public bool IsInteger;
            public long Integer;
            public double Real;

            public static implicit operator Operand(long value) => new Operand {IsInteger = true, Integer = value, Real = value};
            public static implicit operator Operand(double value) => new Operand {Real = value};
            public override string ToString() => IsInteger ? Integer.ToString() : Json.Real(Real);
        }

        class Comparison {
            public Operand Left, Right;
            public int Relations;
            public double Distance;
        }

        internal static long Steps, MaxSteps = long.MaxValue;
        static bool[] hits = new bool[64];
        static Comparison[] comparisons = new Comparison[64];
        // Left operands wait in this ring, because a right operand may run the same comparison by recursion.
        static readonly Operand[] Waiting = new Operand[256];
        static int depth;

        /// Once the steps are spent every hit throws, so code that catches the exception cannot go on.
        public static void hit(int branch) {
            if (++Steps > MaxSteps) throw new Failure("out of steps");
            if (branch >= hits.Length) Array.Resize(ref hits, 2 * branch);
            hits[branch] = true;
        }

        public static bool pick(int branch, bool condition) {
            hit(condition ? branch : branch + 1);
            return condition;
        }

        public static int seen(int slot, int value) { Note(slot, value); return value; }
        public static long seen(int slot, long value) { Note(slot, value); return value; }
        public static double seen(int slot, double value) { Note(slot, value); return value; }
        public static T seen<T>(int slot, T value) { Note(slot, Boxed(value)); return value; }
        public static int versus(int slot, int value, int literal) { Compare(slot, value, literal); return value; }
        public static T versus<T, L>(int slot, T value, L literal) { Compare(slot, Boxed(value), Boxed(literal)); return value; }

        /// NaN for what is not a number, as a comparison with NaN is not reported.
        static Operand Boxed(object value) {
            var code = value is Enum ? TypeCode.Object : Convert.GetTypeCode(value as ValueType);
            if (code < TypeCode.Char || code > TypeCode.Decimal) return double.NaN;
            if (code >= TypeCode.Single || (code == TypeCode.UInt64 && (ulong) value > long.MaxValue)) return Convert.ToDouble(value);
            return Convert.ToInt64(value);
        }

        static void Note(int slot, Operand value) {
            value.Slot = slot;
            if (slot % 2 == 0) {
                Waiting[depth++ & 255] = value;
                return;
            }
            // An exception may have left other operands above this one's.
            for (int at = depth - 1; at >= Math.Max(0, depth - 8); at--) {
                if (Waiting[at & 255].Slot != slot - 1) continue;
                depth = at;
                Compare(slot, value, Waiting[at & 255]);
                return;
            }
        }

        static void Compare(int slot, Operand own, Operand other) {
            Operand left = slot % 2 == 0 ? own : other, right = slot % 2 == 0 ? other : own;
            double difference = left.Real == right.Real ? 0 : left.Real - right.Real;
            if (left.IsInteger && right.IsInteger && Math.Abs(difference) < 4e18) difference = left.Integer - right.Integer;
            if (double.IsNaN(difference)) return;
            int number = slot / 2;
            if (number >= comparisons.Length) Array.Resize(ref comparisons, 2 * number);
            double distance = difference == 0 ? double.PositiveInfinity : Math.Min(Math.Abs(difference), double.MaxValue);
            Comparison seen = comparisons[number] ?? (comparisons[number] = new Comparison());
            if (seen.Relations == 0 || distance < seen.Distance) {
                seen.Distance = distance;
                seen.Left = left;
                seen.Right = right;
            }
            seen.Relations |= difference == 0 ? Equal : difference < 0 ? Below : Above;
            if (distance == 1) seen.Relations |= difference < 0 ? OneBelow : OneAbove;
        }

        /// Forgets the branches and the comparisons that were seen so far.
        internal static void Clear() {
            Array.Clear(hits, 0, hits.Length);
            Array.Clear(comparisons, 0, comparisons.Length);
            depth = 0;
        }

        /// A reply's `hits` and `compared`.
        internal static string Report() {
            var passed = Enumerable.Range(0, hits.Length).Where(at => hits[at]);
            var compared = new List<string>();
            for (int at = 0; at < comparisons.Length; at++)
                if (comparisons[at] is Comparison seen) compared.Add($"[{at},{seen.Relations},{seen.Left},{seen.Right}]");
            return $"\"hits\":[{string.Join(",", passed)}],\"compared\":[{string.Join(",", compared)}]";
        }
    }
}
