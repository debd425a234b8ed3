// Java's arithmetic, but it throws on overflow. `sagkit.execution.differential.overflow` puts these in place of the operators.
final class SagkitExact {
    static int add(int a, int b) { return Math.addExact(a, b); }
    static long add(long a, long b) { return Math.addExact(a, b); }
    static float add(float a, float b) { return a + b; }
    static double add(double a, double b) { return a + b; }
    static String add(String a, Object b) { return a + b; }
    static String add(Object a, String b) { return a + b; }
    static String add(String a, String b) { return a + b; }
    static int subtract(int a, int b) { return Math.subtractExact(a, b); }
    static long subtract(long a, long b) { return Math.subtractExact(a, b); }
    static float subtract(float a, float b) { return a - b; }
    static double subtract(double a, double b) { return a - b; }
    static int multiply(int a, int b) { return Math.multiplyExact(a, b); }
    static long multiply(long a, long b) { return Math.multiplyExact(a, b); }
    static float multiply(float a, float b) { return a * b; }
    static double multiply(double a, double b) { return a * b; }
    static int shift(int a, long b) { return Math.toIntExact(shift((long) a, b)); }
    static long shift(long a, long b) { return Math.multiplyExact(a, toLong(Math.pow(2, b))); }

    // Casts.
    static int toInt(long value) { return Math.toIntExact(value); }
    static int toInt(double value) { return Math.toIntExact(toLong(value)); }
    static int toInt(Object value) { return (int) value; }
    static long toLong(long value) { return value; }
    static long toLong(Object value) { return (long) value; }
    static long toLong(double value) {
        if (Math.abs(value) < 0x1p63) return (long) value;
        throw new ArithmeticException("long overflow");
    }

    // `x += y` casts its result to the type of `x`.
    static char like(char x, long value) { return (char) value; }
    static byte like(byte x, long value) { return java.math.BigInteger.valueOf(value).byteValueExact(); }
    static short like(short x, long value) { return java.math.BigInteger.valueOf(value).shortValueExact(); }
    static int like(int x, long value) { return toInt(value); }
    static int like(int x, double value) { return toInt(value); }
    static long like(long x, long value) { return value; }
    static long like(long x, double value) { return toLong(value); }
    static float like(float x, double value) { return (float) value; }
    static double like(double x, double value) { return value; }
    static String like(String x, String value) { return value; }
}
