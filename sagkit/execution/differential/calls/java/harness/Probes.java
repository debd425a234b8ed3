package sagkit;

import java.util.Arrays;
import java.util.BitSet;
import java.util.StringJoiner;

/** The probes that `probes.py` inserts and describes. */
public final class Probes {
    private static final int BELOW = 1, EQUAL = 2, ABOVE = 4, ONE_BELOW = 8, ONE_ABOVE = 16;
    private static final Error OVERRUN = new Error("out of steps", null, false, false) {};

    /** An operand, which is exact if it is an integer. */
    private static final class Operand {
        int slot;
        boolean isInteger;
        long integer;
        double real;

        Operand set(int slot, boolean isInteger, long integer, double real) {
            this.slot = slot;
            this.isInteger = isInteger;
            this.integer = integer;
            this.real = real;
            return this;
        }

        void copy(Operand other) { set(other.slot, other.isInteger, other.integer, other.real); }

        @Override public String toString() { return isInteger ? Long.toString(integer) : Double.toString(real); }
    }

    private static final class Comparison {
        final Operand left = new Operand(), right = new Operand();
        int relations;
        double distance;
    }

    static long steps, maxSteps = Long.MAX_VALUE;
    private static boolean[] hits = new boolean[256];
    private static Comparison[] comparisons = new Comparison[256];
    private static final BitSet COMPARED = new BitSet();
    // Left operands wait in this ring, because a right operand may run the same comparison by recursion.
    private static final Operand[] WAITING = new Operand[256];
    private static final Operand LEFT = new Operand(), RIGHT = new Operand();
    private static int depth;

    static {
        for (int at = 0; at < WAITING.length; at++) WAITING[at] = new Operand();
    }

    /** Once the steps are spent every hit throws, so code that catches the error cannot go on. */
    public static void hit(int branch) {
        if (++steps > maxSteps) throw OVERRUN;
        if (branch >= hits.length) hits = Arrays.copyOf(hits, 2 * branch);
        hits[branch] = true;
    }

    public static boolean pick(int branch, boolean condition) {
        hit(condition ? branch : branch + 1);
        return condition;
    }

    public static boolean seen(int slot, boolean value) { return value; }
    public static int seen(int slot, int value) { note(slot, true, value, value); return value; }
    public static long seen(int slot, long value) { note(slot, true, value, value); return value; }
    public static float seen(int slot, float value) { note(slot, false, 0, value); return value; }
    public static double seen(int slot, double value) { note(slot, false, 0, value); return value; }

    public static <T> T seen(int slot, T value) {
        if (value instanceof Character) seen(slot, (int) (Character) value);
        else if (value instanceof Double || value instanceof Float) seen(slot, ((Number) value).doubleValue());
        else if (Json.isBoxedInteger(value)) seen(slot, ((Number) value).longValue());
        return value;
    }

    public static int versus(int slot, int value, long literal) { return (int) versus(slot, (long) value, literal); }
    public static int versus(int slot, int value, double literal) { return (int) versus(slot, (long) value, literal); }
    public static float versus(int slot, float value, double literal) { return (float) versus(slot, (double) value, literal); }

    public static long versus(int slot, long value, long literal) {
        compare(slot, LEFT.set(0, true, value, value), RIGHT.set(0, true, literal, literal));
        return value;
    }

    public static long versus(int slot, long value, double literal) {
        compare(slot, LEFT.set(0, true, value, value), RIGHT.set(0, false, 0, literal));
        return value;
    }

    public static double versus(int slot, double value, double literal) {
        compare(slot, LEFT.set(0, false, 0, value), RIGHT.set(0, false, 0, literal));
        return value;
    }

    public static <T> T versus(int slot, T value, long literal) {
        if (value instanceof Character) versus(slot, (long) (Character) value, literal);
        else if (Json.isBoxedInteger(value)) versus(slot, ((Number) value).longValue(), literal);
        else versus(slot, value, (double) literal);
        return value;
    }

    public static <T> T versus(int slot, T value, double literal) {
        if (value instanceof Number) versus(slot, ((Number) value).doubleValue(), literal);
        return value;
    }

    private static void note(int slot, boolean isInteger, long integer, double real) {
        if (slot % 2 == 0) {
            WAITING[depth++ & 255].set(slot, isInteger, integer, real);
            return;
        }
        // An exception may have left other operands above this one's.
        for (int at = depth - 1; at >= Math.max(0, depth - 8); at--) {
            if (WAITING[at & 255].slot != slot - 1) continue;
            depth = at;
            compare(slot, RIGHT.set(slot, isInteger, integer, real), WAITING[at & 255]);
            return;
        }
    }

    private static void compare(int slot, Operand own, Operand other) {
        Operand left = slot % 2 == 0 ? own : other, right = slot % 2 == 0 ? other : own;
        double difference = left.real == right.real ? 0 : left.real - right.real;
        if (left.isInteger && right.isInteger && Math.abs(difference) < 0x1p62) difference = left.integer - right.integer;
        if (Double.isNaN(difference)) return;
        int number = slot / 2;
        if (number >= comparisons.length) comparisons = Arrays.copyOf(comparisons, 2 * number);
        if (comparisons[number] == null) comparisons[number] = new Comparison();
        Comparison seen = comparisons[number];
        double distance = difference == 0 ? Double.POSITIVE_INFINITY : Math.min(Math.abs(difference), Double.MAX_VALUE);
        if (seen.relations == 0) COMPARED.set(number);
        if (seen.relations == 0 || distance < seen.distance) {
            seen.distance = distance;
            seen.left.copy(left);
            seen.right.copy(right);
        }
        seen.relations |= difference == 0 ? EQUAL : difference < 0 ? BELOW : ABOVE;
        if (distance == 1) seen.relations |= difference < 0 ? ONE_BELOW : ONE_ABOVE;
    }

    /** Forgets the branches and the comparisons that were seen so far. */
    static void clear() {
        Arrays.fill(hits, false);
        for (int at = COMPARED.nextSetBit(0); at >= 0; at = COMPARED.nextSetBit(at + 1)) comparisons[at].relations = 0;
        COMPARED.clear();
        depth = 0;
    }

    /** A reply's `hits` and `compared`. */
    static String report() {
        StringJoiner passed = new StringJoiner(","), compared = new StringJoiner(",");
        for (int at = 0; at < hits.length; at++) if (hits[at]) passed.add(Integer.toString(at));
        for (int at = COMPARED.nextSetBit(0); at >= 0; at = COMPARED.nextSetBit(at + 1)) {
            Comparison seen = comparisons[at];
            compared.add("[" + at + "," + seen.relations + "," + seen.left + "," + seen.right + "]");
        }
        return "\"hits\":[" + passed + "],\"compared\":[" + compared + "]";
    }
}
