/** An address from which `import()` loads a module whose code the page already has. */
export function moduleAddress(code: () => string): () => string {
  let address: string | undefined;
  return () => (address ??= URL.createObjectURL(new Blob([code()], { type: 'text/javascript' })));
}
