using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Numerics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text;

namespace Sagkit {
    /// Writes a value in the forms of `value_types.py`.
    class Json {
        public const int MaxReply = 1 << 16;
        public const BindingFlags Declared = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
        const int MaxDepth = 64;
        const string Opaque = "{\"opaque\":true}";
        static readonly Dictionary<Type, FieldInfo[]> KnownFields = new Dictionary<Type, FieldInfo[]>();

        readonly StringBuilder text = new StringBuilder();
        readonly List<object> path = new List<object>();
        int limit;
        bool isResult;

        /// Null past `limit` characters. A lazy sequence is run only in a result, since elsewhere that would change things.
        public static string Of(object value, int limit, bool isResult = false) {
            var json = new Json {limit = limit, isResult = isResult};
            json.Write(value);
            return json.IsFull ? null : json.text.ToString();
        }

        public static string Quoted(string value) => Of(value, int.MaxValue);

        public static string Real(double value) => value.ToString("E17", CultureInfo.InvariantCulture);

        public static bool IsOwn(Type type) => type.Assembly == typeof(Json).Assembly;

        /// The instance fields that a type declares or inherits.
        public static FieldInfo[] FieldsOf(Type type) {
            if (type == null) return new FieldInfo[0];
            if (!KnownFields.ContainsKey(type)) KnownFields[type] = FieldsOf(type.BaseType).Concat(type.GetFields(Declared | BindingFlags.Instance)).ToArray();
            return KnownFields[type];
        }

        /// The field of a property has the property's name.
        public static string NameOf(FieldInfo field) => field.Name[0] == '<' ? field.Name.Substring(1, field.Name.IndexOf('>') - 1) : field.Name;

        /// Whether a class extends one of the standard collections, and so has items besides its own fields.
        public static bool InheritsItems(Type type) => IsOwn(type) ? InheritsItems(type.BaseType) : typeof(IEnumerable).IsAssignableFrom(type);

        bool IsFull => text.Length > limit;

        void Write(object value) {
            if (value == null) text.Append("null");
            else if (value is bool) text.Append((bool) value ? "true" : "false");
            else if (value is string || value is char || value is StringBuilder) WriteText(value.ToString());
            else if (value is double || value is float || value is decimal) text.Append(Real(Convert.ToDouble(value)));
            else if (value is BigInteger) text.Append(BigInteger.Log10(BigInteger.Abs((BigInteger) value)) > limit ? new string('0', limit + 1) : value);
            else if (value is Enum) text.Append($"{{\"enum\":{Quoted(value.ToString())},\"type\":{Quoted(value.GetType().Name)},\"value\":{((Enum) value).ToString("D")}" + "}");
            else if (value.GetType().IsPrimitive) text.Append(Convert.ToString(value, CultureInfo.InvariantCulture));
            else if (path.Count >= MaxDepth || path.Exists(outer => outer == value)) text.Append(Opaque);
            else {
                path.Add(value);
                WriteComposite(value, value.GetType());
                path.RemoveAt(path.Count - 1);
            }
        }

        void WriteText(string value) {
            text.Append('"');
            for (int at = 0; at < value.Length && !IsFull; at++) {
                char letter = value[at];
                if (letter >= 32 && letter < 127 && letter != '"' && letter != '\\') text.Append(letter);
                else text.Append("\\u").Append(((int) letter).ToString("x4"));
            }
            text.Append('"');
        }

        void WriteComposite(object value, Type type) {
            if (IsOwn(type) && !type.IsArray && !type.Name.Contains("__Iterator")) WriteObject(value, type);
            else if (value is ITuple tuple) WriteItems("[", Enumerable.Range(0, tuple.Length).Select(at => tuple[at]), "]");
            else if (type.Name == "KeyValuePair`2" || value is DictionaryEntry) WriteItems("[", FieldsOf(type).Select(field => field.GetValue(value)), "]");
            else if (value is IEnumerable && (isResult || !(value is IEnumerator))) WriteCollection((IEnumerable) value, type);
            else if (value is DateTime || value is TimeSpan || value is Guid) WriteText(value is DateTime ? $"{value:s}" : value.ToString());
            else text.Append(Opaque);
        }

        void WriteCollection(IEnumerable items, Type type) {
            if (items is Array array && array.Rank > 1) WriteItems("[", Slices(array, new int[0]), "]");
            else if (items is IDictionary) WriteItems("{\"map\":[", items, "]}");
            else if (type.GetInterface("ISet`1") != null) WriteItems("{\"set\":[", items, "]}");
            else WriteItems("[", type.Name == "Stack`1" ? items.Cast<object>().Reverse().ToArray() : items, "]");
        }

        IEnumerable Slices(Array array, int[] outer) {
            var places = Enumerable.Range(0, Math.Min(array.GetLength(outer.Length), limit)).Select(at => outer.Append(at).ToArray());
            return places.Select(place => place.Length == array.Rank ? array.GetValue(place) : new Slice {Items = Slices(array, place)});
        }

        class Slice { public IEnumerable Items; }

        void WriteItems(string opening, IEnumerable items, string closing) {
            string comma = "";
            text.Append(opening);
            if (items is ICollection sized && sized.Count > limit) limit = -1;
            foreach (object item in items) {
                if (IsFull) break;
                text.Append(comma);
                if (item is Slice slice) WriteItems("[", slice.Items, "]");
                else Write(item);
                comma = ",";
            }
            text.Append(closing);
        }

        void WriteObject(object value, Type type) {
            string comma = "";
            text.Append("{\"object\":{");
            foreach (FieldInfo field in FieldsOf(type)) {
                if (IsFull || !IsOwn(field.DeclaringType)) continue;
                text.Append(comma).Append(Quoted(NameOf(field))).Append(':');
                Write(field.GetValue(value));
                comma = ",";
            }
            if (InheritsItems(type)) {
                text.Append(comma).Append("\"items\":");
                WriteCollection((IEnumerable) value, type);
            }
            text.Append("}}");
        }
    }
}
