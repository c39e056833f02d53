/** Reading what dash_ext/analysis/frames.py packs. */

import type { Parts } from './parts';

export interface Frame {
  /** From the server: the recording that answered, which changes as a kernel moves on. */
  path?: string;
  parts: Parts;
}

export function unpack(bytes: Uint8Array): Frame {
  // A widget's buffer may be a view at any offset, and typed arrays need aligned memory.
  const { buffer, byteOffset } = bytes.byteOffset % 8 ? bytes.slice() : bytes;
  const length = new DataView(buffer, byteOffset).getUint32(0, true);
  const text = new TextDecoder().decode(bytes.subarray(4, 4 + length));
  return JSON.parse(text, (_key, value: { $array?: unknown } | null) => {
    if (!Array.isArray(value?.$array)) return value;
    const [size, offset, count] = value.$array as number[];
    const start = byteOffset + 4 + length + offset;
    if (size === 1) return new Uint8Array(buffer, start, count);
    return size === 4
      ? new Float32Array(buffer, start, count)
      : new Float64Array(buffer, start, count);
  }) as Frame;
}
