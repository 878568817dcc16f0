// Times come in UTC, so that a page's markup changes only when its jobs do.

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

/** @param {number} ms */
function duration(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

export function showTimes() {
  const now = new Date();
  for (const time of document.querySelectorAll("time")) {
    const ticks = "ticks" in time.dataset;
    if (!ticks && time.title) continue;
    const at = new Date(time.dateTime);
    const format = at.toDateString() === now.toDateString() ? clock : calendar;
    time.textContent = ticks ? duration(now.getTime() - at.getTime()) : format.format(at);
    time.title ||= at.toLocaleString();
  }
}
