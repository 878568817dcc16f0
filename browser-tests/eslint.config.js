// For the whole repository. scripts/lint-scripts runs it from the root, to which these paths are relative.

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", "no-eval": "error", "no-implied-eval": "error" } },
  { files: ["crates/server/assets/*.js"], ignores: ["**/worker.js"], languageOptions: { globals: globals.browser } },
  { files: ["crates/server/assets/worker.js"], languageOptions: { globals: globals.serviceworker } },
  { files: ["crates/vendors/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["crates/tools/**"], languageOptions: { sourceType: "script" } },
  { files: ["crates/tools/src/browser/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  // Parts of a test run in its page.
  { files: ["browser-tests/**"], languageOptions: { globals: { ...globals.nodeBuiltin, ...globals.browser } } },
];
