using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Sagkit {
    /// Marks a function that requests may call, with the number that its address has.
    public class At : Attribute {
        public readonly int Number;

        public At(int number) { Number = number; }
    }

    /// A function that requests may call with its first parameters. The others keep their defaults.
    class Callee {
        public MethodBase Function;
        public Shape[] Parameters;
        public Shape Receiver;
    }

    /// The types of one namespace, initialised.
    class Unit {
        const BindingFlags Members = Json.Declared | BindingFlags.Static | BindingFlags.Instance;
        static readonly Dictionary<string, Unit> Units = new Dictionary<string, Unit>();
        static readonly ILookup<string, Type> Types = typeof(Unit).Assembly.GetTypes().ToLookup(type => (type.Namespace ?? "").Split('.')[0]);

        public readonly List<FieldInfo> Statics = new List<FieldInfo>();
        readonly Snapshot snapshot = new Snapshot();
        readonly List<Type> random = new List<Type>();
        readonly Dictionary<int, MethodBase> functions = new Dictionary<int, MethodBase>();
        readonly Dictionary<string, Callee> callees = new Dictionary<string, Callee>();
        readonly Dictionary<Type, string> failures = new Dictionary<Type, string>();

        /// A unit in the state that its initialisers leave.
        public static Unit Fresh(string name, int run) {
            Unit unit = Units.ContainsKey(name) ? Units[name] : Units[name] = new Unit(name);
            unit.snapshot.Restore();
            // A generator without a seed must differ between runs.
            if (run > 1) unit.random.ForEach(type => type.TypeInitializer?.Invoke(null, null));
            return unit;
        }

        Unit(string name) {
            var written = Types[name].Where(type => !type.Name.StartsWith("<"));
            Type[] types = written.Select(type => type.IsGenericType ? Instantiated(type.GetGenericArguments(), type.MakeGenericType) ?? type : type).ToArray();
            foreach (Type type in types) {
                foreach (MethodBase function in type.GetMethods(Members).Concat<MethodBase>(type.GetConstructors(Members)))
                    if (function.GetCustomAttribute<At>(false) is At mark) functions[mark.Number] = function;
                try {
                    if (type.ContainsGenericParameters) failures[type] = "no type fits its type parameters";
                    else RuntimeHelpers.RunClassConstructor(type.TypeHandle);
                } catch (TypeInitializationException error) {
                    failures[type] = "its class does not load: " + Invocation.Described(error.GetBaseException());
                }
            }
            foreach (Type type in types.Where(type => !failures.ContainsKey(type))) {
                var fields = type.GetFields(Json.Declared | BindingFlags.Static).Where(field => !field.IsLiteral && Json.NameOf(field) != "").ToList();
                Statics.AddRange(fields);
                if (fields.Count(snapshot.Add) > 0) random.Add(type);
            }
        }

        /// Type parameters are all `int` if their constraints allow it, or else all `string`. Null if neither fits.
        static T Instantiated<T>(Type[] parameters, Func<Type[], T> make) where T : class {
            foreach (Type choice in new[] {typeof(int), typeof(string)}) {
                try {
                    return make(Array.ConvertAll(parameters, _ => choice));
                } catch (ArgumentException) {}
            }
            return null;
        }

        /// `address` is `NAMESPACE#NUMBER#ARITY`.
        public Callee Callee(string address) {
            if (callees.ContainsKey(address)) return callees[address];
            string[] parts = address.Split('#');
            MethodBase function = functions[int.Parse(parts[1])];
            if (failures.ContainsKey(function.DeclaringType)) throw new Failure(failures[function.DeclaringType]);
            if (function is ConstructorInfo && (function.IsStatic || function.DeclaringType.IsAbstract))
                throw new Failure("it is a static constructor, or that of an abstract class");
            if (function is MethodInfo method && method.IsGenericMethodDefinition)
                function = Instantiated(method.GetGenericArguments(), method.MakeGenericMethod) ?? throw new Failure("no type fits its type parameters");
            return callees[address] = new Callee {
                Function = function,
                Parameters = function.GetParameters().Take(int.Parse(parts[2])).Select(parameter => Shape.Of(parameter, 0)).ToArray(),
                Receiver = function.IsStatic || function is ConstructorInfo ? null : Shape.Of(function.DeclaringType, 0),
            };
        }
    }
}
