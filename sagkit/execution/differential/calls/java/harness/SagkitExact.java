// Java's arithmetic, but it notices overflow. `overflow.py` puts these in place of the operators.
final class SagkitExact {
    // Overflow ends a whole program. The harness only notes it, and the result is the one that Java defines.
    static boolean isFatal = true, hasOverflowed;

    private static void check(boolean fits) {
        if (fits) return;
        if (isFatal) throw new ArithmeticException("integer overflow");
        hasOverflowed = true;
    }

    private static int narrow(long value) { check(value == (int) value); return (int) value; }

    public static int add(int a, int b) { return narrow((long) a + b); }
    public static long add(long a, long b) { check(((a ^ (a + b)) & (b ^ (a + b))) >= 0); return a + b; }
    public static float add(float a, float b) { return a + b; }
    public static double add(double a, double b) { return a + b; }
    // An overload for two strings would make javac cast the result of a generic method to String.
    public static String add(String a, Object b) { return a + b; }
    public static String add(Number a, String b) { return a + b; }
    public static String add(Character a, String b) { return a + b; }
    public static int subtract(int a, int b) { return narrow((long) a - b); }
    public static long subtract(long a, long b) { check(((a ^ b) & (a ^ (a - b))) >= 0); return a - b; }
    public static float subtract(float a, float b) { return a - b; }
    public static double subtract(double a, double b) { return a - b; }
    public static int multiply(int a, int b) { return narrow((long) a * b); }
    public static long multiply(long a, long b) { check(Math.multiplyHigh(a, b) == (a * b) >> 63); return a * b; }
    public static float multiply(float a, float b) { return a * b; }
    public static double multiply(double a, double b) { return a * b; }
    public static int divide(int a, int b) { check(a != Integer.MIN_VALUE || b != -1); return a / b; }
    public static long divide(long a, long b) { check(a != Long.MIN_VALUE || b != -1); return a / b; }
    public static float divide(float a, float b) { return a / b; }
    public static double divide(double a, double b) { return a / b; }
    public static int shift(int a, long b) { check(a == 0 || (b >>> 5 == 0 && a << b >> b == a)); return a << b; }
    public static long shift(long a, long b) { check(a == 0 || (b >>> 6 == 0 && a << b >> b == a)); return a << b; }

    // The result of a negation or of `Math.abs`, which is the least value only if it wrapped.
    public static int negated(int value) { check(value != Integer.MIN_VALUE); return value; }
    public static long negated(long value) { check(value != Long.MIN_VALUE); return value; }
    public static float negated(float value) { return value; }
    public static double negated(double value) { return value; }

    // The operand of a cast to a type with this range.
    public static long within(long low, long high, long value) { check(low <= value && value <= high); return value; }
    public static double within(long low, long high, double value) { check(low - 1.0 < value && value < high + 1.0); return value; }
    public static <T> T within(long low, long high, T value) { return value; }

    // `x += y` casts its result to the type of `x`.
    public static char like(char x, long value) { check(value == (char) value); return (char) value; }
    public static byte like(byte x, long value) { check(value == (byte) value); return (byte) value; }
    public static short like(short x, long value) { check(value == (short) value); return (short) value; }
    public static int like(int x, long value) { return narrow(value); }
    public static int like(int x, double value) { return (int) within(Integer.MIN_VALUE, Integer.MAX_VALUE, value); }
    public static long like(long x, long value) { return value; }
    public static long like(long x, double value) { return (long) within(Long.MIN_VALUE, Long.MAX_VALUE, value); }
    public static float like(float x, double value) { return (float) value; }
    public static double like(double x, double value) { return value; }
    public static String like(String x, String value) { return value; }
}
