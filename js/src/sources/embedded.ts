import { unpack } from './frames';
import type { Source } from './source';

export function fromBase64(text: string): Uint8Array {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** Data inside the page or the notebook, as base64. It never changes. */
export function embeddedSource(text: string): Source {
  return { parts: unpack(fromBase64(text)).parts, subscribe: () => () => undefined };
}
