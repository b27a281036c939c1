// Numbers and values as short text.

export const whole = (number) => Math.round(number).toLocaleString("en");

export const counted = (number, one, many = `${one}s`) =>
  `${whole(number)} ${number === 1 ? one : many}`;

export const rounded = (number) => Number(number.toPrecision(2)).toLocaleString("en", {
  maximumFractionDigits: 8,
});

export const decimal = (number, digits) =>
  number.toLocaleString("en", { maximumFractionDigits: digits, signDisplay: "negative" });

/** A length of time that counts up or down, so that its digits keep their places. */
export const timer = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : gameTime(seconds).slice(0, -2));

const two = (number) => String(Math.floor(number)).padStart(2, "0");

export function gameTime(seconds) {
  const minutes = (seconds / 60) % 60;
  const head = seconds < 3600 ? Math.floor(minutes) : `${Math.floor(seconds / 3600)}:${two(minutes)}`;
  return `${head}:${two(seconds % 60)}.${Math.floor(seconds * 10) % 10}`;
}

export const timeOfDay = (seconds) => `${two((seconds / 3600) % 24)}:${two((seconds / 60) % 60)}`;

export function cut(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

export function plain(value) {
  if (typeof value === "number") return String(Math.round(value * 100) / 100);
  if (typeof value === "string") return value;
  if (Array.isArray(value)) return `[${value.map(plain).join(", ")}]`;
  return value && typeof value === "object" ? `{${pairs(value)}}` : String(value);
}

export function pairs(data) {
  if (data === null || data === undefined) return "";
  if (typeof data !== "object" || Array.isArray(data)) return plain(data);
  const given = Object.entries(data).filter(([, value]) => value !== null);
  return given.map(([key, value]) => `${key}: ${plain(value)}`).join(", ");
}
