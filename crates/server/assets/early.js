// Runs before any form exists. An order that is given before the modules have come would only reload the page, so it waits for them.

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.send || document.documentElement.matches(".listening")) return;
  event.preventDefault();
  // An impatient second press is the same order.
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  document.addEventListener("listening", () => {
    form.ariaBusy = null;
    form.requestSubmit(event.submitter);
  });
});
