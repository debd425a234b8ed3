using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Numerics;
using System.Reflection;
using System.Text;
using Words = System.Collections.Generic.Queue<string>;

namespace Sagkit {
    /// A `ValueType` of `value_types.py`, with the means to read a value of it from a request's words.
    class Shape {
        const int MaxDepth = 2;
        // A higher code would be half of a pair, which other languages count as one character.
        const string Characters = ",\"high\":55295";
        static readonly BigInteger Big = BigInteger.One << 100;
        // A parameter gets the first of these that it accepts.
        static readonly Type[] Containers = {
            typeof(List<>), typeof(LinkedList<>), typeof(Queue<>), typeof(Stack<>), typeof(HashSet<>), typeof(SortedSet<>),
            typeof(Dictionary<,>), typeof(SortedDictionary<,>), typeof(SortedList<,>),
        };

        public readonly Func<Words, object> Read;
        public readonly string Described;
        readonly bool isKnown;

        /// `details` are further keys of its JSON object, each after a comma. An unknown type has no `read`.
        Shape(string kind, string details, Func<Words, object> read, params Shape[] parts) {
            Read = read;
            isKnown = read != null && parts.All(part => part.isKnown);
            Described = $"{{\"kind\":\"{kind}\"{details},\"parts\":{Describe(parts)}}}";
        }

        public static string Describe(Shape[] shapes) => "[" + string.Join(",", shapes.Select(shape => shape.Described)) + "]";

        public static object[] ReadAll(Shape[] shapes, Words words) => Array.ConvertAll(shapes, shape => shape.Read(words));

        public static Shape Of(ParameterInfo parameter, int depth) {
            Type type = parameter.ParameterType.IsByRef ? parameter.ParameterType.GetElementType() : parameter.ParameterType;
            // `Equals` tells little unless it is given an object of its own class.
            bool isPeer = parameter.Member.Name == "Equals" && type == typeof(object);
            Shape shape = Of(isPeer ? parameter.Member.DeclaringType : type, depth);
            return type.IsValueType || parameter.IsDefined(typeof(ParamArrayAttribute)) ? shape : shape.OrNull("nullable");
        }

        public static Shape Of(Type type, int depth) {
            Type[] arguments = type.GetGenericArguments();
            if (type.IsEnum) return Constants(type);
            if (Scalar(type) is Shape scalar) return scalar;
            if (type.IsArray && type.GetArrayRank() <= 2) return ArrayOf(type.GetElementType(), type.GetArrayRank(), depth);
            if (Json.IsOwn(type) && !type.IsArray) return Built(type, depth);
            if (Nullable.GetUnderlyingType(type) != null) return Of(arguments[0], depth).OrNull("optional");
            if (type.Name.Contains("Tuple`") || type.Name == "KeyValuePair`2") {
                Shape[] parts = Array.ConvertAll(arguments, argument => Of(argument, depth));
                return new Shape("tuple", "", words => Activator.CreateInstance(type, ReadAll(parts, words)), parts);
            }
            var containers = Containers.Where(open => open.GetGenericArguments().Length == arguments.Length);
            Type container = containers.Select(open => open.MakeGenericType(arguments)).FirstOrDefault(type.IsAssignableFrom);
            return container == null ? Unknown(type) : arguments.Length == 1 ? Collection(container, arguments[0], depth) : Map(container, depth);
        }

        static string Named(Type type, IEnumerable<string> names, string factory = "") =>
            $",\"name\":{Json.Quoted(type.Name.Split('`')[0] + factory)},\"names\":[{string.Join(",", names.Select(Json.Quoted))}]";

        static Shape Unknown(Type type) => new Shape("unknown", Named(type, new string[0]), null);

        Shape OrNull(string kind) => new Shape(kind, "", words => words.Dequeue() == "0" ? null : Read(words), this);

        static int Count(Words words) => int.Parse(words.Dequeue());

        static string Text(Words words) => new string(Enumerable.Range(0, Count(words)).Select(_ => (char) Count(words)).ToArray());

        static object Number(Words words, Type type) =>
            Convert.ChangeType(words.Dequeue().Replace("inf", "Infinity").Replace("nan", "NaN"), type, CultureInfo.InvariantCulture);

        static Shape Scalar(Type type) {
            if (type == typeof(bool)) return new Shape("bool", "", words => Count(words) != 0);
            if (type == typeof(char)) return new Shape("char", Characters, words => (char) Count(words));
            if (type == typeof(string) || type == typeof(object)) return new Shape("string", Characters, Text);
            if (type == typeof(StringBuilder)) return new Shape("string", Characters, words => new StringBuilder(Text(words)));
            if (type == typeof(BigInteger)) return new Shape("int", $",\"low\":{-Big},\"high\":{Big}", words => BigInteger.Parse(words.Dequeue()));
            if (type == typeof(double) || type == typeof(float) || type == typeof(decimal))
                return new Shape("float", "", words => Convert.ChangeType(Number(words, typeof(double)), type));
            if (!type.IsPrimitive || type.GetField("MinValue") == null) return null;
            string range = $",\"low\":{type.GetField("MinValue").GetValue(null)},\"high\":{type.GetField("MaxValue").GetValue(null)}";
            return new Shape("int", range, words => Number(words, type));
        }

        static Shape Constants(Type type) {
            Array constants = Enum.GetValues(type);
            return constants.Length == 0 ? Unknown(type) : new Shape("enum", Named(type, Enum.GetNames(type)), words => constants.GetValue(Count(words)));
        }

        Array ReadItems(Words words, Type type) {
            Array items = Array.CreateInstance(type, Count(words));
            for (int at = 0; at < items.Length; at++) items.SetValue(Read(words), at);
            return items;
        }

        static Shape ArrayOf(Type type, int rank, int depth) {
            Shape item = rank == 1 ? Of(type, depth) : ArrayOf(type, 1, depth);
            return new Shape("list", "", words => rank == 1 ? item.ReadItems(words, type) : Matrix((Array[]) item.ReadItems(words, typeof(Array)), type), item);
        }

        static Array Matrix(Array[] rows, Type type) {
            if (rows.Any(row => row.Length != rows[0].Length)) throw new Failure("the rows of a matrix differ in length");
            Array matrix = Array.CreateInstance(type, rows.Length, rows.Length == 0 ? 0 : rows[0].Length);
            for (int row = 0; row < rows.Length; row++)
                for (int at = 0; at < rows[row].Length; at++) matrix.SetValue(rows[row].GetValue(at), row, at);
            return matrix;
        }

        static Shape Collection(Type container, Type type, int depth) {
            Shape item = Of(type, depth);
            bool isSet = container.GetInterface("ISet`1") != null;
            ConstructorInfo maker = container.GetConstructor(new[] {typeof(IEnumerable<>).MakeGenericType(type)});
            return new Shape(isSet ? "set" : "list", "", words => {
                Array items = item.ReadItems(words, type);
                // A result that depends on the order of a set then differs between runs.
                if (isSet && Invocation.Run % 2 == 0) Array.Reverse(items);
                return maker.Invoke(new object[] {items});
            }, item);
        }

        static Shape Map(Type container, int depth) {
            Shape[] parts = Array.ConvertAll(container.GetGenericArguments(), argument => Of(argument, depth));
            return new Shape("map", "", words => {
                var map = (IDictionary) Activator.CreateInstance(container);
                for (int left = Count(words); left > 0; left--) map[parts[0].Read(words)] = parts[1].Read(words);
                return map;
            }, parts);
        }

        /// The constructors and static factories, best first. A private constructor may skip the class's invariants.
        static IEnumerable<MethodBase> Makers(Type type) {
            var constructors = type.GetConstructors(Json.Declared | BindingFlags.Instance).Where(_ => !type.IsAbstract);
            var factories = type.GetMethods(Json.Declared | BindingFlags.Static).Where(method =>
                method.ReturnType == type && !(method.IsPrivate || method.IsSpecialName || method.IsGenericMethod)
                && method.GetParameters().All(parameter => parameter.ParameterType != type));
            return constructors.Concat<MethodBase>(factories)
                .Where(maker => !maker.GetParameters().Select(parameter => parameter.ParameterType).SequenceEqual(new[] {type}))
                .OrderBy(maker => maker.IsPrivate).ThenBy(maker => !maker.IsPublic).ThenBy(maker => maker is MethodInfo)
                .ThenByDescending(maker => maker.GetParameters().Length).ThenBy(maker => maker.ToString(), StringComparer.Ordinal);
        }

        static Shape Built(Type type, int depth) {
            if (depth > MaxDepth || typeof(Delegate).IsAssignableFrom(type)) return Unknown(type);
            foreach (MethodBase maker in Makers(type)) {
                Shape[] parts = Array.ConvertAll(maker.GetParameters(), parameter => Of(parameter, depth + 1));
                string named = Named(type, maker.GetParameters().Select(parameter => parameter.Name), maker is MethodInfo ? "." + maker.Name : "");
                var shape = new Shape("object", named, words => Invocation.Call(maker, null, ReadAll(parts, words)), parts);
                if (shape.isKnown) return shape;
            }
            return type.IsValueType ? new Shape("object", Named(type, new string[0]), _ => Activator.CreateInstance(type)) : Unknown(type);
        }
    }
}
