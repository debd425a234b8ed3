// Calls C# methods for sagkit. `sagkit.execution.differential.calling` describes the requests and the replies.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Threading;

static class SagkitHarness {
    const int MostPrinted = 1 << 16;
    const BindingFlags Declared = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;

    static Type ItemOf(Type type) {
        if (type.IsArray) return type.GetElementType();
        if (!type.IsGenericType || type.GetGenericArguments().Length != 1) return null;
        Type item = type.GetGenericArguments()[0];
        return type.IsAssignableFrom(typeof(List<>).MakeGenericType(item)) ? item : null;
    }

    static string Kind(Type type) {
        if (type.IsByRef) return Kind(type.GetElementType());
        if (type == typeof(bool)) return "b";
        if (type == typeof(char)) return "c";
        if (type == typeof(string)) return "s";
        if (type == typeof(double) || type == typeof(float) || type == typeof(decimal)) return "d";
        if (type.IsPrimitive) return "i";
        int rank = type.IsArray ? type.GetArrayRank() : 1;
        return ItemOf(type) == null || rank > 2 ? "?" : new string('[', rank) + Kind(ItemOf(type));
    }

    static object Read(Queue<string> words, Type type) {
        if (type.IsByRef) return Read(words, type.GetElementType());
        string word = words.Dequeue(), kind = Kind(type);
        if (kind == "i" || kind == "d") return Convert.ChangeType(word, type);
        int number = int.Parse(word);
        if (kind == "b" || kind == "c") return Convert.ChangeType(number, type);
        bool isMatrix = type.IsArray && type.GetArrayRank() == 2;
        Type item = kind == "s" ? typeof(char) : isMatrix ? ItemOf(type).MakeArrayType() : ItemOf(type);
        Array items = Array.CreateInstance(item, number);
        for (int at = 0; at < number; at++) items.SetValue(Read(words, item), at);
        if (kind == "s") return new string((char[]) items);
        if (!type.IsArray) return Activator.CreateInstance(typeof(List<>).MakeGenericType(item), new object[] {items});
        if (!isMatrix) return items;
        Array[] rows = items.Cast<Array>().ToArray();
        Array matrix = Array.CreateInstance(ItemOf(type), number, rows.Select(row => row.Length).FirstOrDefault());
        for (int row = 0; row < number; row++)
            for (int at = 0; at < rows[row].Length; at++) matrix.SetValue(rows[row].GetValue(at), row, at);
        return matrix;
    }

    static string Json(object value) {
        if (value == null) return "null";
        if (value is bool) return (bool) value ? "true" : "false";
        if (value is string || value is char || value is System.Text.StringBuilder)
            return "\"" + string.Concat(value.ToString().Select(one =>
                one >= 32 && one < 127 && one != '"' && one != '\\' ? one.ToString() : "\\u" + ((int) one).ToString("x4"))) + "\"";
        Type type = value.GetType();
        if (value is double || value is float || value is decimal) return Convert.ToDouble(value).ToString("E17");
        if (type.IsPrimitive || value is System.Numerics.BigInteger) return value.ToString();
        if (type.Name.StartsWith("Tuple`") || type.Name.StartsWith("ValueTuple`") || type.Name.StartsWith("KeyValuePair`"))
            return Json(type.GetFields(Declared | BindingFlags.Instance).Select(field => field.GetValue(value)));
        if (!(value is IEnumerable)) return "{\"opaque\":true}";
        object[] items = ((IEnumerable) value).Cast<object>().Take(MostPrinted).ToArray();
        if (type.IsArray && type.GetArrayRank() == 2) {
            int width = ((Array) value).GetLength(1);
            return Json(Enumerable.Range(0, ((Array) value).GetLength(0)).Select(row => items.Skip(row * width).Take(width)));
        }
        string listed = "[" + string.Join(",", items.Select(Json)) + "]";
        return value is IDictionary || type.GetInterface("ISet`1") != null ? "{\"unordered\":" + listed + "}" : listed;
    }

    // So that no call sees what another left.
    static void ResetStatics(Type owner) {
        var fields = owner.GetFields(Declared | BindingFlags.Static).Where(field => !field.IsLiteral).ToList();
        foreach (FieldInfo field in fields) field.SetValue(null, null);
        if (owner.TypeInitializer != null) owner.TypeInitializer.Invoke(null, null);
    }

    // An address is a class, a name, the place among overloads, and the number of arguments that are given.
    static string Answer(string[] words) {
        string[] address = words[0].Split('#');
        Type owner = Type.GetType(address[0], true);
        MethodInfo method = owner.GetMethods(Declared | BindingFlags.Static | BindingFlags.Instance)
            .Where(one => one.Name == address[1]).OrderBy(one => one.MetadataToken).ElementAt(int.Parse(address[2]));
        int given = int.Parse(address[3]);
        ParameterInfo[] parameters = method.GetParameters();
        object instance = method.IsStatic ? null : Activator.CreateInstance(owner, true);
        if (words[1] == "0") return "\"types\":" + Json(parameters.Take(given).Select(one => Kind(one.ParameterType)));
        var rest = new Queue<string>(words.Skip(3));
        object[] arguments = parameters.Select((one, at) => at < given ? Read(rest, one.ParameterType) : one.DefaultValue).ToArray();
        ResetStatics(owner);
        var printed = new StringWriter();
        Console.SetOut(printed);
        var watch = Stopwatch.StartNew();
        string fields = "\"result\":" + Json(method.Invoke(instance, arguments)) + ",\"seconds\":" + Json(watch.Elapsed.TotalSeconds);
        fields += ",\"after\":" + Json(arguments.Take(given));
        if (Math.Max(printed.ToString().Length, fields.Length) >= MostPrinted) return "\"error\":\"its output is too long\"";
        return fields + ",\"printed\":" + Json(printed.ToString());
    }

    static void Main() {
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.InvariantCulture;
        TextWriter replies = Console.Out;
        foreach (string line in Console.In.ReadToEnd().Split(new[] {'\n'}, StringSplitOptions.RemoveEmptyEntries)) {
            string[] words = line.Split(' ');
            string fields = null;
            var worker = new Thread(() => {
                try { fields = Answer(words); }
                catch (Exception error) { fields = "\"error\":" + Json((error.InnerException ?? error).GetType().Name); }
            }, 8 << 20);
            worker.Start();
            for (double began = -1; !worker.Join(50); ) {
                double used = Process.GetCurrentProcess().TotalProcessorTime.TotalSeconds;
                if (began < 0) began = used;
                if (used - began <= double.Parse(words[2], CultureInfo.InvariantCulture)) continue;
                replies.Write("\nsagkit{\"overrun\":true}\n");
                Process.GetCurrentProcess().Kill();
            }
            replies.Write("\nsagkit{" + fields + "}\n");
        }
    }
}
