package sagkit;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The constructors and static factories that could build an object, best first. */
final class Makers {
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
