#nullable enable
namespace Enliven
{
    using System;
    using System.Collections.Generic;
    using System.Globalization;
    using Enliven.Internal;

    public enum JsonKind { Null, Bool, Number, String, Array, Object }

    /// <summary>A JSON value. Make an object with <c>new JsonData { ["radius"] = 5 }</c>.</summary>
    public sealed class JsonData
    {
        public static readonly JsonData Null = new JsonData(JsonKind.Null, null);
        static readonly JsonData True = new JsonData(JsonKind.Bool, null, 1);
        static readonly JsonData False = new JsonData(JsonKind.Bool, null, 0);
        static readonly Dictionary<string, JsonData> NoFields = new Dictionary<string, JsonData>();

        readonly object? content;
        // A whole number as it is, so that all 64 bits survive, or else the bits of a double.
        readonly long bits;

        public JsonKind Kind { get; }
        internal bool IsWhole { get; }

        /// <summary>An empty object.</summary>
        public JsonData() : this(JsonKind.Object, new Dictionary<string, JsonData>()) { }

        JsonData(JsonKind kind, object? content, long bits = 0, bool isWhole = false)
        {
            (Kind, this.content, this.bits, IsWhole) = (kind, content, bits, isWhole);
        }

        public static JsonData Array(params JsonData?[] items) => Array(items, it => it);

        public static JsonData Array<T>(IEnumerable<T> items, Func<T, JsonData?> convert)
        {
            var list = new List<JsonData>();
            foreach (T item in items) list.Add(convert(item) ?? Null);
            return Wrap(list);
        }

        internal static JsonData Wrap(List<JsonData> items) => new JsonData(JsonKind.Array, items);

        /// <exception cref="FormatException">The text isn't JSON.</exception>
        public static JsonData Parse(string text) => Parse(JsonWriter.Utf8.GetBytes(text));

        internal static JsonData Parse(byte[] utf8) => new JsonReader().Read(utf8, utf8.Length);

        public bool IsNull => Kind == JsonKind.Null;

        /// <summary>A field of an object. A missing one, or any field of null, reads as <see cref="Null"/>.</summary>
        public JsonData this[string key]
        {
            get => Fields.TryGetValue(key, out JsonData? value) ? value : Null;
            set => ((Dictionary<string, JsonData>)Expect(JsonKind.Object).content!)[key] = value ?? Null;
        }

        public JsonData this[int index] => Items[index];

        /// <summary>An object's fields. Null has none.</summary>
        public IReadOnlyDictionary<string, JsonData> Fields =>
            IsNull ? NoFields : (Dictionary<string, JsonData>)Expect(JsonKind.Object).content!;

        /// <summary>An array's items. Null has none.</summary>
        public IReadOnlyList<JsonData> Items =>
            IsNull ? System.Array.Empty<JsonData>() : (IReadOnlyList<JsonData>)Expect(JsonKind.Array).content!;

        /// <summary>Null reads as null.</summary>
        public string? AsString() => IsNull ? null : (string)Expect(JsonKind.String).content!;

        /// <summary>Null reads as false.</summary>
        public bool AsBool() => !IsNull && Expect(JsonKind.Bool).bits != 0;

        public double AsDouble() => Expect(JsonKind.Number).IsWhole ? bits : BitConverter.Int64BitsToDouble(bits);

        public long AsLong() => IsWhole ? bits : checked((long)AsDouble());

        public int AsInt() => checked((int)AsLong());

        /// <summary>Reads <c>[x, y]</c>, <c>[x, y, z]</c> or an object with those fields.</summary>
        public Point3 AsPoint()
        {
            (JsonData x, JsonData y, JsonData z) = Kind == JsonKind.Array
                ? (this[0], this[1], Items.Count > 2 ? this[2] : Null)
                : (this["x"], this["y"], this["z"]);
            return new Point3((float)x.AsDouble(), (float)y.AsDouble(), z.IsNull ? 0 : (float)z.AsDouble());
        }

        internal string AsText() => (string)Expect(JsonKind.String).content!;

        internal double? AsOptionalDouble() => IsNull ? (double?)null : AsDouble();

        internal T[] ToArray<T>(Func<JsonData, T> convert)
        {
            IReadOnlyList<JsonData> items = Items;
            T[] array = items.Count == 0 ? System.Array.Empty<T>() : new T[items.Count];
            for (int i = 0; i < array.Length; i++) array[i] = convert(items[i]);
            return array;
        }

        internal Dictionary<string, T> ToDictionary<T>(Func<JsonData, T> convert)
        {
            var result = new Dictionary<string, T>();
            foreach (var field in Fields) result[field.Key] = convert(field.Value);
            return result;
        }

        /// <summary>Sets a field unless the value is null, and returns this object.</summary>
        internal JsonData With(string key, JsonData? value)
        {
            if (value != null && !value.IsNull) this[key] = value;
            return this;
        }

        /// <summary>A new object with the same fields.</summary>
        internal JsonData Copy() => new JsonData(JsonKind.Object, ToDictionary(it => it));

        JsonData Expect(JsonKind kind) =>
            Kind == kind ? this : throw new InvalidCastException($"Expected a JSON {kind}, but found {Kind}.");

        /// <summary>The value as JSON text.</summary>
        public override string ToString() => JsonWriter.Write(this);

        public static implicit operator JsonData(string? text) =>
            text == null ? Null : new JsonData(JsonKind.String, text);

        public static implicit operator JsonData(bool value) => value ? True : False;

        public static implicit operator JsonData(long value) => new JsonData(JsonKind.Number, null, value, true);

        /// <summary>Such as a Steam id, which would otherwise be rounded to a float.</summary>
        /// <exception cref="ArgumentException">The number is over 2^63 - 1.</exception>
        public static implicit operator JsonData(ulong value) =>
            value <= long.MaxValue ? (long)value : throw new ArgumentException($"The number {value} is too large: give it as a string.");

        // Without these, the compiler couldn't choose between long and ulong.
        public static implicit operator JsonData(int value) => (long)value;

        public static implicit operator JsonData(uint value) => (long)value;

        public static implicit operator JsonData(ushort value) => (long)value;

        public static implicit operator JsonData(byte value) => (long)value;

        /// <exception cref="ArgumentException">The number isn't finite.</exception>
        public static implicit operator JsonData(double value) =>
            double.IsNaN(value) || double.IsInfinity(value)
                ? throw new ArgumentException($"JSON can't hold the number {value}.")
                : new JsonData(JsonKind.Number, null, BitConverter.DoubleToInt64Bits(value));

        /// <summary>Keeps the decimal digits, so that 0.1f is 0.1 and not 0.10000000149.</summary>
        public static implicit operator JsonData(float value) =>
            double.Parse(value.ToString("R", CultureInfo.InvariantCulture), CultureInfo.InvariantCulture);

        public static implicit operator JsonData(Point3 point)
        {
            var json = new JsonData { ["x"] = point.X, ["y"] = point.Y };
            return point.Z == 0 ? json : json.With("z", point.Z);
        }
    }
}
