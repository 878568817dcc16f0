// Runs before any form exists. An order that is given before the modules have come would only reload the page, so it waits for them.

{
  let hasFailed = false;

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || !form.dataset.send || document.documentElement.matches(".listening")) return;
    event.preventDefault();
    // An impatient second press is the same order.
    if (form.ariaBusy || hasFailed) return;
    form.ariaBusy = "true";
    document.addEventListener("listening", () => {
      form.ariaBusy = null;
      form.requestSubmit(event.submitter);
    });
  });

  const showFailure = () => {
    for (const form of document.forms) form.ariaBusy = null;
    document.getElementById("connection")?.replaceChildren("This page did not load whole, and has sent nothing. Reload it.");
  };
  document.addEventListener("error", ({ target }) => {
    if (!(target instanceof HTMLScriptElement)) return;
    hasFailed = true;
    showFailure();
    document.addEventListener("DOMContentLoaded", showFailure);
  }, true);
}
