package sagkit;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** The shapes of numbers, characters and strings. */
final class Scalars {
    // A higher code would be half of a pair, which other languages count as one character.
    private static final String CHARACTERS = ",\"high\":" + 0xD7FF;
    private static final BigInteger BIG = BigInteger.ONE.shiftLeft(100);
    static final Map<Class<?>, Shape> SHAPES = new HashMap<>();

    static {
        add("bool", "", words -> !words.next().equals("0"), boolean.class, Boolean.class);
        add("int", range(Byte.MIN_VALUE, Byte.MAX_VALUE), words -> Byte.valueOf(words.next()), byte.class, Byte.class);
        add("int", range(Short.MIN_VALUE, Short.MAX_VALUE), words -> Short.valueOf(words.next()), short.class, Short.class);
        add("int", range(Integer.MIN_VALUE, Integer.MAX_VALUE), words -> Integer.valueOf(words.next()),
            int.class, Integer.class, Number.class, Comparable.class);
        add("int", range(Long.MIN_VALUE, Long.MAX_VALUE), words -> Long.valueOf(words.next()), long.class, Long.class);
        add("int", range(BIG.negate(), BIG), words -> new BigInteger(words.next()), BigInteger.class);
        add("float", "", words -> (float) real(words.next()), float.class, Float.class);
        add("float", "", words -> real(words.next()), double.class, Double.class);
        add("float", "", words -> new BigDecimal(words.next()), BigDecimal.class);
        add("char", CHARACTERS, words -> (char) Integer.parseInt(words.next()), char.class, Character.class);
        add("string", CHARACTERS, words -> text(words).toString(), String.class, CharSequence.class, Object.class);
        add("string", CHARACTERS, Scalars::text, StringBuilder.class, Appendable.class);
        add("string", CHARACTERS, words -> new StringBuffer(text(words)), StringBuffer.class);
    }

    private static void add(String kind, String details, Shape.Reader reader, Class<?>... types) {
        for (Class<?> type : types) SHAPES.put(type, new Shape(kind, details, List.of(), reader));
    }

    private static String range(Number low, Number high) { return ",\"low\":" + low + ",\"high\":" + high; }

    private static double real(String word) { return Double.parseDouble(word.replace("inf", "Infinity").replace("nan", "NaN")); }

    private static StringBuilder text(Iterator<String> words) {
        StringBuilder text = new StringBuilder();
        for (int left = Integer.parseInt(words.next()); left > 0; left--) text.append((char) Integer.parseInt(words.next()));
        return text;
    }
}
