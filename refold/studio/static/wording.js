// Numbers, sizes and times as people read them.

export const number = (value) => value.toLocaleString("en");
export const compact = (value) =>
  value < 1e4 ? number(value) : value.toLocaleString("en", { notation: "compact" });
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const seconds = (value) => (value < 1 ? `${Math.round(value * 1000)} ms` : `${value.toFixed(1)} s`);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const label = (key) => sentence(key.replaceAll("_", " "));
export const fileName = (path) => path.split("/").at(-1);
export const stem = (path) => fileName(path).replace(/\.ya?ml$/, "");

/** Only all is 100%, and only none 0%. */
export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(share * 100)}%`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function moment(iso) {
  const time = new Date(iso);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(
    undefined,
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}
