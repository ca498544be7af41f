import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      // The type checker knows the browser's globals, and reports any other name.
      "no-undef": "off",
      "eqeqeq": "error",
      "prefer-const": "error",
      "no-var": "error",
      "no-eval": "error",
      "no-console": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Users' text must stay text: use textContent or make().",
        })),
      ],
    },
  },
];
