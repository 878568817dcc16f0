// The Inbox's switch for Web Push. It is on when the server has this browser's subscription.

export async function showPushSwitch() {
  const [box, note] = [document.querySelector("#push input"), document.querySelector("#push p")];
  if (!(box instanceof HTMLInputElement && note instanceof HTMLElement)) return;
  /** @param {string} text */
  const say = (text) => Object.assign(note, { textContent: text, hidden: !text });
  if (!navigator.serviceWorker || !("PushManager" in window)) {
    say("That needs HTTPS and, on an iPhone or iPad, the dashboard added to the Home Screen.");
    return;
  }
  /** @param {() => Promise<boolean>} change Says whether it is on afterwards. */
  const settle = async (change) => {
    box.ariaBusy = "true";
    say("");
    box.checked = await change().catch((/** @type {Error} */ error) => {
      say(`That did not work: ${error.message}`);
      return !box.checked;
    });
    box.ariaBusy = null;
  };
  const { pushManager } = await navigator.serviceWorker.ready;
  try {
    const [{ key, endpoint }, own] = await Promise.all([api("GET"), pushManager.getSubscription()]);
    box.checked = own?.endpoint === endpoint;
    box.addEventListener("click", (event) => box.ariaBusy && event.preventDefault());
    box.addEventListener("change", () => settle(() => (box.checked ? switchOn(pushManager, key) : switchOff(pushManager))));
    box.disabled = false;
  } catch (error) {
    say(`Notifications are not available: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * @param {PushManager} manager
 * @param {string} applicationServerKey
 */
async function switchOn(manager, applicationServerKey) {
  // First, because Safari asks only straight after a tap.
  if ((await Notification.requestPermission()) !== "granted") throw new Error("allow notifications for this site in the browser's settings.");
  // An old one may be tied to another key, or have ended at the push service.
  await (await manager.getSubscription())?.unsubscribe();
  await api("POST", await manager.subscribe({ userVisibleOnly: true, applicationServerKey }));
  return true;
}

/** @param {PushManager} manager */
async function switchOff(manager) {
  await api("DELETE");
  await (await manager.getSubscription())?.unsubscribe();
  return false;
}

/**
 * @param {string} method
 * @param {PushSubscription} [subscription]
 */
async function api(method, subscription) {
  const body = subscription && JSON.stringify(subscription);
  const response = await fetch("/api/v1/push", { method, headers: { "content-type": "application/json" }, body });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `the server answered ${response.status}.`);
  return answer;
}
