using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Reflection;
using System.Runtime.Serialization;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;

namespace Sagkit {
    /// All that some static fields lead to. Running the initialisers again would not run them in their first order.
    class Snapshot {
        // These belong to the runtime, or keep nothing from one call for the next.
        static readonly Type[] Shared = {
            typeof(string), typeof(MemberInfo), typeof(Assembly), typeof(Pointer), typeof(CultureInfo), typeof(Encoding),
            typeof(Regex), typeof(Thread), typeof(WaitHandle), typeof(Printed), typeof(FileStream),
        };

        readonly List<Action> steps = new List<Action>();
        readonly ObjectIDGenerator visited = new ObjectIDGenerator();
        readonly Stack<object> pending = new Stack<object>();

        /// Adds a static field, and returns whether it leads to a random generator.
        public bool Add(FieldInfo field) {
            bool hasRandom = false;
            Keep(field, null);
            while (pending.Count > 0) {
                hasRandom |= pending.Peek() is Random;
                Visit(pending.Pop());
            }
            return hasRandom;
        }

        public void Restore() => steps.ForEach(step => step());

        void Keep(FieldInfo field, object owner) {
            object value = field.GetValue(owner);
            // A struct is restored with the field or the array that holds it.
            if (!(owner is ValueType || (field.IsInitOnly && !field.IsStatic))) steps.Add(() => field.SetValue(owner, value));
            Reach(value);
        }

        void Reach(object value) {
            if (value == null || value.GetType().IsPrimitive || Array.Exists(Shared, type => type.IsInstanceOfType(value))) return;
            visited.GetId(value, out bool isNew);
            if (isNew) pending.Push(value);
        }

        void Visit(object value) {
            if (value is Delegate function) Reach(function.Target);
            else if (value is Array array) {
                var copy = (Array) array.Clone();
                steps.Add(() => Array.Copy(copy, array, copy.Length));
                if (!array.GetType().GetElementType().IsPrimitive) foreach (object item in array) Reach(item);
            } else foreach (FieldInfo field in Json.FieldsOf(value.GetType())) Keep(field, value);
        }
    }
}
