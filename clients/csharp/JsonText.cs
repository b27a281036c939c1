#nullable enable
namespace Enliven.Internal
{
    using System;
    using System.Collections.Generic;
    using System.Globalization;
    using System.Text;

    /// <summary>Parses UTF-8 JSON. One reader shares the short strings that its messages repeat.</summary>
    sealed class JsonReader
    {
        internal const int MaxDepth = 256;
        const int LongestShared = 24;

        readonly string?[] shared = new string?[256];
        byte[] bytes = Array.Empty<byte>();
        int at, end;

        public JsonData Read(byte[] utf8, int length)
        {
            (bytes, at, end) = (utf8, 0, length);
            if (length >= 3 && utf8[0] == 0xEF && utf8[1] == 0xBB && utf8[2] == 0xBF) at = 3;
            JsonData value = ReadValue(0);
            return Peek() < 0 ? value : throw Expected("the end");
        }

        FormatException Expected(string what) => new FormatException($"Invalid JSON at byte {at}: expected {what}.");

        /// <summary>The next byte that isn't white space, or -1 at the end.</summary>
        int Peek()
        {
            while (at < end && (bytes[at] == ' ' || bytes[at] == '\n' || bytes[at] == '\r' || bytes[at] == '\t')) at++;
            return at < end ? bytes[at] : -1;
        }

        bool TakeToken(char token) => Peek() == token && Take(token);

        bool Take(char next)
        {
            if (at == end || bytes[at] != next) return false;
            at++;
            return true;
        }

        JsonData ReadValue(int depth)
        {
            if (depth > MaxDepth) throw Expected($"at most {MaxDepth} levels of nesting");
            return Peek() switch
            {
                '{' => ReadObject(depth),
                '[' => ReadArray(depth),
                '"' => ReadString(),
                't' => ReadWord("true", true),
                'f' => ReadWord("false", false),
                'n' => ReadWord("null", JsonData.Null),
                _ => ReadNumber(),
            };
        }

        JsonData ReadObject(int depth)
        {
            at++;
            var result = new JsonData();
            if (TakeToken('}')) return result;
            do
            {
                string key = Peek() == '"' ? ReadString() : throw Expected("a key");
                result[key] = TakeToken(':') ? ReadValue(depth + 1) : throw Expected("':'");
            } while (TakeToken(','));
            return TakeToken('}') ? result : throw Expected("',' or '}'");
        }

        JsonData ReadArray(int depth)
        {
            at++;
            var items = new List<JsonData>();
            if (TakeToken(']')) return JsonData.Wrap(items);
            do items.Add(ReadValue(depth + 1));
            while (TakeToken(','));
            return TakeToken(']') ? JsonData.Wrap(items) : throw Expected("',' or ']'");
        }

        JsonData ReadWord(string word, JsonData value)
        {
            foreach (char letter in word)
            {
                if (!Take(letter)) throw Expected(word);
            }
            return value;
        }

        JsonData ReadNumber()
        {
            int start = at;
            bool isNegative = Take('-');
            long whole = Take('0') ? 0 : ReadDigits();
            int wholeEnd = at;
            if (Take('.')) ReadDigits();
            if (Take('e') || Take('E'))
            {
                if (!Take('+')) Take('-');
                ReadDigits();
            }
            if (at == wholeEnd && at - start <= 18) return isNegative ? -whole : whole;

            string text = Encoding.ASCII.GetString(bytes, start, at - start);
            CultureInfo culture = CultureInfo.InvariantCulture;
            if (at == wholeEnd && long.TryParse(text, NumberStyles.AllowLeadingSign, culture, out whole)) return whole;
            if (double.TryParse(text, NumberStyles.Float, culture, out double number) && !double.IsInfinity(number))
                return number;
            throw Expected("a number that fits in a double");
        }

        long ReadDigits()
        {
            int start = at;
            long value = 0;
            while (at < end && bytes[at] >= '0' && bytes[at] <= '9') value = unchecked(value * 10 + (bytes[at++] - '0'));
            return at > start ? value : throw Expected("a value");
        }

        string ReadString()
        {
            at++;
            StringBuilder? escaped = null;
            while (true)
            {
                int start = at;
                while (at < end && bytes[at] != '"' && bytes[at] != '\\' && bytes[at] >= ' ') at++;
                string run = Decode(start, at - start);
                if (Take('"')) return escaped == null ? run : escaped.Append(run).ToString();
                if (!Take('\\')) throw Expected("'\"'");
                (escaped ??= new StringBuilder()).Append(run).Append(ReadEscape());
            }
        }

        char ReadEscape()
        {
            if (!Take('u'))
            {
                int index = at < end ? "\"\\/bfnrt".IndexOf((char)bytes[at++]) : -1;
                return index >= 0 ? "\"\\/\b\f\n\r\t"[index] : throw Expected("an escape");
            }
            int code = 0;
            for (int i = 0; i < 4; i++)
            {
                if (at == end || !Uri.IsHexDigit((char)bytes[at])) throw Expected("four hexadecimal digits");
                code = code * 16 + Uri.FromHex((char)bytes[at++]);
            }
            return (char)code;
        }

        string Decode(int start, int length)
        {
            if (length > LongestShared) return JsonWriter.Utf8.GetString(bytes, start, length);
            int hash = length;
            for (int i = 0; i < length; i++) hash = unchecked(hash * 31 + bytes[start + i]);
            ref string? known = ref shared[hash & (shared.Length - 1)];
            bool isSame = known != null && known.Length == length;
            for (int i = 0; isSame && i < length; i++) isSame = known![i] < 128 && known[i] == bytes[start + i];
            return isSame ? known! : known = JsonWriter.Utf8.GetString(bytes, start, length);
        }
    }

    /// <summary>Writes JSON text, the same in every culture.</summary>
    static class JsonWriter
    {
        /// <summary>It writes U+FFFD for half a surrogate pair, which a text box's length limit can leave.</summary>
        public static readonly Encoding Utf8 = new UTF8Encoding(false);

        public static string Write(JsonData value) => Write(new StringBuilder(), value, 0).ToString();

        public static byte[] Bytes(JsonData value) => Utf8.GetBytes(Write(value));

        static StringBuilder Write(StringBuilder text, JsonData value, int depth)
        {
            if (depth > JsonReader.MaxDepth)
                throw new ArgumentException($"The JSON has over {JsonReader.MaxDepth} levels, or contains itself.");
            string separator = "";
            switch (value.Kind)
            {
                case JsonKind.Bool:
                    return text.Append(value.AsBool() ? "true" : "false");
                case JsonKind.Number when value.IsWhole:
                    return text.Append(value.AsLong().ToString(CultureInfo.InvariantCulture));
                case JsonKind.Number:
                    return text.Append(value.AsDouble().ToString("R", CultureInfo.InvariantCulture));
                case JsonKind.String:
                    return Quote(text, value.AsText());
                case JsonKind.Array:
                    text.Append('[');
                    foreach (JsonData item in value.Items)
                    {
                        Write(text.Append(separator), item, depth + 1);
                        separator = ",";
                    }
                    return text.Append(']');
                case JsonKind.Object:
                    text.Append('{');
                    foreach (var field in value.Fields)
                    {
                        Write(Quote(text.Append(separator), field.Key).Append(':'), field.Value, depth + 1);
                        separator = ",";
                    }
                    return text.Append('}');
                default:
                    return text.Append("null");
            }
        }

        static StringBuilder Quote(StringBuilder text, string value)
        {
            text.Append('"');
            foreach (char letter in value)
            {
                if (letter == '"' || letter == '\\') text.Append('\\').Append(letter);
                else if (letter < ' ') text.Append("\\u").Append(((int)letter).ToString("x4"));
                else text.Append(letter);
            }
            return text.Append('"');
        }
    }
}
