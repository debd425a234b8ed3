package sagkit;

import java.lang.reflect.*;
import java.util.*;

/** Finds the shape of a Java type, within the type arguments and the depth of the object that needs it. */
final class Shapes {
    private static final int MAX_DEPTH = 2;
    // A parameter gets the first of these that it accepts.
    private static final Class<?>[] CONTAINERS = {
        ArrayList.class, LinkedList.class, ArrayDeque.class, Stack.class, PriorityQueue.class,
        LinkedHashSet.class, TreeSet.class, LinkedHashMap.class, TreeMap.class, Hashtable.class,
    };

    private final Map<Type, Type> bindings;
    private final int depth;
    private final Map<List<Object>, Shape> objects;

    Shapes() { this(Map.of(), 0, new HashMap<>()); }

    private Shapes(Map<Type, Type> bindings, int depth, Map<List<Object>, Shape> objects) {
        this.bindings = bindings;
        this.depth = depth;
        this.objects = objects;
    }

    List<Shape> parameters(Executable function) {
        List<Shape> shapes = new ArrayList<>();
        for (Parameter parameter : function.getParameters()) {
            // `equals` tells little unless it is given an object of its own class.
            boolean isPeer = function.getName().equals("equals") && function.getParameterCount() == 1
                && parameter.getType() == Object.class && !Modifier.isStatic(function.getModifiers());
            Shape shape = of(isPeer ? function.getDeclaringClass() : parameter.getParameterizedType());
            Class<?> type = parameter.getType();
            boolean isOuter = parameter.getName().startsWith("this$");
            boolean isNullable = !(type.isPrimitive() || type == Optional.class || parameter.isVarArgs() || isOuter);
            shapes.add(isNullable ? new Shape("nullable", "", List.of(shape), shape::readOrNull) : shape);
        }
        return shapes;
    }

    /** A type variable is an Integer if its bounds allow it, or else a String, or else its first bound. */
    private Type resolved(Type type) {
        if (bindings.containsKey(type)) return bindings.get(type);
        if (type instanceof WildcardType) {
            WildcardType wildcard = (WildcardType) type;
            Type bound = wildcard.getLowerBounds().length > 0 ? wildcard.getLowerBounds()[0] : wildcard.getUpperBounds()[0];
            return bound == Object.class ? Integer.class : resolved(bound);
        }
        if (!(type instanceof TypeVariable)) return type;
        Type[] bounds = ((TypeVariable<?>) type).getBounds();
        for (Class<?> choice : List.of(Integer.class, String.class)) {
            boolean fits = true;
            for (Type bound : bounds) fits &= erased(bound).isAssignableFrom(choice);
            if (fits) return choice;
        }
        // A bound such as `T extends List<T>` has no end.
        boolean isRecursive = Arrays.asList(bounds[0].getTypeName().split("[^\\w$.]+")).contains(type.getTypeName());
        return isRecursive ? erased(bounds[0]) : resolved(bounds[0]);
    }

    private Class<?> erased(Type type) {
        if (type instanceof Class) return (Class<?>) type;
        if (type instanceof ParameterizedType) return (Class<?>) ((ParameterizedType) type).getRawType();
        if (type instanceof GenericArrayType) return Array.newInstance(erased(((GenericArrayType) type).getGenericComponentType()), 0).getClass();
        return erased(resolved(type));
    }

    private Type argument(Type type, int place) {
        return type instanceof ParameterizedType ? resolved(((ParameterizedType) type).getActualTypeArguments()[place]) : Integer.class;
    }

    Shape of(Type declared) {
        Type type = resolved(declared);
        Class<?> raw = erased(type);
        if (Scalars.SHAPES.containsKey(raw)) return Scalars.SHAPES.get(raw);
        if (raw.isArray()) return array(type instanceof Class ? raw.getComponentType() : ((GenericArrayType) type).getGenericComponentType());
        if (raw.isEnum() && raw.getEnumConstants().length > 0) return constants(raw);
        if (raw == Optional.class) {
            Shape item = of(argument(type, 0));
            return new Shape("optional", "", List.of(item), words -> Optional.ofNullable(item.readOrNull(words)));
        }
        if (raw == Map.Entry.class) return entry(type);
        if (Loader.hasDefined(raw)) return object(type);
        if (Iterable.class.isAssignableFrom(raw) || Map.class.isAssignableFrom(raw))
            for (Class<?> container : CONTAINERS)
                if (raw.isAssignableFrom(container)) return Map.class.isAssignableFrom(raw) ? map(type, container) : collection(type, container);
        return Shape.unknown(raw.getSimpleName());
    }

    private Shape array(Type itemType) {
        Shape item = of(itemType);
        Class<?> component = erased(itemType);
        return new Shape("list", "", List.of(item), words -> {
            Object[] items = item.readItems(words);
            Object array = Array.newInstance(component, items.length);
            for (int at = 0; at < items.length; at++) Array.set(array, at, items[at]);
            return array;
        });
    }

    private static Shape constants(Class<?> type) {
        Object[] constants = type.getEnumConstants();
        List<String> names = new ArrayList<>();
        for (Object constant : constants) names.add(((Enum<?>) constant).name());
        return new Shape("enum", Shape.named(type.getSimpleName(), names), List.of(), words -> constants[Integer.parseInt(words.next())]);
    }

    private Shape entry(Type type) {
        List<Shape> parts = List.of(of(argument(type, 0)), of(argument(type, 1)));
        return new Shape("tuple", "", parts, words -> new AbstractMap.SimpleEntry<>(parts.get(0).reader.read(words), parts.get(1).reader.read(words)));
    }

    @SuppressWarnings("unchecked")
    private Shape collection(Type type, Class<?> container) {
        Shape item = of(argument(type, 0));
        boolean isSet = Set.class.isAssignableFrom(container);
        return new Shape(isSet ? "set" : "list", "", List.of(item), words -> {
            List<Object> items = Arrays.asList(item.readItems(words));
            // A result that depends on the order of a set then differs between runs.
            if (isSet && Invocation.run % 2 == 0) Collections.reverse(items);
            Collection<Object> collection = (Collection<Object>) container.getConstructor().newInstance();
            collection.addAll(items);
            return collection;
        });
    }

    @SuppressWarnings("unchecked")
    private Shape map(Type type, Class<?> container) {
        List<Shape> parts = List.of(of(argument(type, 0)), of(argument(type, 1)));
        return new Shape("map", "", parts, words -> {
            Map<Object, Object> map = (Map<Object, Object>) container.getConstructor().newInstance();
            for (int left = Integer.parseInt(words.next()); left > 0; left--) map.put(parts.get(0).reader.read(words), parts.get(1).reader.read(words));
            return map;
        });
    }

    private Shape object(Type type) {
        Class<?> raw = erased(type);
        Map<Type, Type> arguments = new HashMap<>();
        if (type instanceof ParameterizedType)
            for (int at = 0; at < raw.getTypeParameters().length; at++) {
                Type argument = argument(type, at);
                // A nested argument could name the variable that it is bound to.
                arguments.put(raw.getTypeParameters()[at], argument instanceof Class || depth == 0 && !mentionsVariable(argument) ? argument : erased(argument));
            }
        List<Object> key = List.of(raw, arguments, depth);
        if (!objects.containsKey(key)) objects.put(key, depth > MAX_DEPTH ? Shape.unknown(raw.getSimpleName()) : built(raw, arguments));
        return objects.get(key);
    }

    private static boolean mentionsVariable(Type type) {
        if (!(type instanceof ParameterizedType)) return !(type instanceof Class);
        for (Type argument : ((ParameterizedType) type).getActualTypeArguments()) if (mentionsVariable(argument)) return true;
        return false;
    }

    private Shape built(Class<?> type, Map<Type, Type> arguments) {
        Shapes inner = new Shapes(arguments, depth + 1, objects);
        Map<Executable, Shape> usable = new LinkedHashMap<>();
        for (Executable maker : Makers.of(type)) {
            List<Shape> parts = inner.parameters(maker);
            Shape[] whole = new Shape[1];
            for (int at = 0; at < parts.size(); at++)
                if (maker.getParameterTypes()[at] == type) parts.set(at, new Shape("link", "", List.of(), words -> whole[0].readOrNull(words)));
            List<String> names = new ArrayList<>();
            for (Parameter parameter : maker.getParameters()) if (parameter.isNamePresent()) names.add(parameter.getName());
            String name = type.getSimpleName() + (maker instanceof Method ? "." + maker.getName() : "");
            Shape shape = new Shape("object", Shape.named(name, names), parts, words -> Invocation.call(maker, null, Shape.read(parts, words)));
            whole[0] = shape;
            if (shape.isKnown && maker.trySetAccessible()) usable.put(maker, shape);
        }
        return usable.isEmpty() ? Shape.unknown(type.getSimpleName()) : Makers.chosen(usable);
    }
}
