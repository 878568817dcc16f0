// The server renders every page. These modules keep it current, and send its forms to the API.

import { showTimes } from "./clock.js";
import { listenToComposers, restoreDrafts } from "./composer.js";
import { listenToDisplay } from "./display.js";
import { listenToFolds } from "./folds.js";
import { listenToForms } from "./forms.js";
import { keepLive, scrollToEnd } from "./live.js";
import { showPushSwitch } from "./push.js";
import { listenToSettings } from "./settings.js";

showTimes();
setInterval(showTimes, 1000);
listenToForms();
listenToFolds();
listenToComposers();
listenToDisplay();
listenToSettings();
restoreDrafts();
document.documentElement.classList.add("listening");
document.dispatchEvent(new Event("listening"));
void showPushSwitch();
keepLive();
// A visit to the Live page lasts for as long as it is looked at.
if (location.pathname === "/") setInterval(() => document.hidden || fetch("/", { method: "HEAD" }).catch(() => {}), 300000);
if (!location.hash) scrollToEnd();
// Browsers offer it only over HTTPS or on localhost, and the pages work without it.
navigator.serviceWorker?.register("/worker.js").catch(() => {});
