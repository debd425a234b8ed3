package sagkit;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.*;

/** Chooses the constructor or the static factory that builds a class's objects. */
final class Makers {
    private static final int TRIAL_STEPS = 20_000;
    // The words of each trial, which repeat. They stand for small numbers and short sequences. The last ends a tree.
    private static final String[][] TRIALS = {{"1"}, {"2"}, {"1", "2", "3"}, {"3", "2", "1"}, {"1", "0", "0"}};
    // Whether each maker that has been tried accepted any input.
    static final Map<String, Boolean> TRIED = new HashMap<>();

    /** The first that accepts a plain input, as one that wants a charset's name does not. Failing that, the first. */
    static Shape chosen(Map<Executable, Shape> usable) {
        for (Executable maker : usable.size() > 1 ? usable.keySet() : Set.<Executable>of()) {
            if (!TRIED.containsKey(maker.toString())) TRIED.put(maker.toString(), acceptsAny(usable.get(maker)));
            if (TRIED.get(maker.toString())) return usable.get(maker);
        }
        return usable.values().iterator().next();
    }

    private static boolean acceptsAny(Shape shape) {
        for (String[] trial : TRIALS) {
            List<String> words = new ArrayList<>();
            while (words.size() < 1000) Collections.addAll(words, trial);
            Invocation.allow(TRIAL_STEPS);
            try {
                if (shape.reader.read(words.iterator()) != null) return true;
            } catch (Throwable refusal) {
                // The next trial may do better.
            } finally {
                Invocation.allow(Long.MAX_VALUE);
            }
        }
        return false;
    }

    /** All of a class's makers, best first. */
    static List<Executable> of(Class<?> type) {
        List<Executable> makers = new ArrayList<>();
        if (!Modifier.isAbstract(type.getModifiers())) makers.addAll(Arrays.asList(type.getDeclaredConstructors()));
        for (Method method : type.getDeclaredMethods())
            if (Modifier.isStatic(method.getModifiers()) && method.getReturnType() == type && !takes(method, type)) makers.add(method);
        makers.removeIf(maker -> maker.isSynthetic() || (maker.getParameterCount() == 1 && takes(maker, type) && makers.size() > 1));
        makers.sort(Makers::compare);
        return makers;
    }

    private static boolean takes(Executable maker, Class<?> type) { return Arrays.asList(maker.getParameterTypes()).contains(type); }

    /** A private constructor comes after the factories, which keep the class's invariants. */
    private static int rank(Executable maker) {
        int modifiers = maker.getModifiers();
        boolean isConstructor = maker instanceof Constructor;
        if (Modifier.isPrivate(modifiers)) return isConstructor ? 4 : 5;
        return (Modifier.isPublic(modifiers) ? 0 : 2) + (isConstructor ? 0 : 1);
    }

    /** A lone string is often text to parse, which few inputs are, so numbers win a tie. */
    private static int references(Executable maker) {
        int count = 0;
        for (Class<?> type : maker.getParameterTypes()) if (!type.isPrimitive()) count++;
        return count;
    }

    private static int compare(Executable first, Executable second) {
        if (rank(first) != rank(second)) return rank(first) - rank(second);
        if (first.getParameterCount() != second.getParameterCount()) return second.getParameterCount() - first.getParameterCount();
        if (references(first) != references(second)) return references(first) - references(second);
        return first.toString().compareTo(second.toString());
    }
}
