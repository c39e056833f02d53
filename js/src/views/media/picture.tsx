import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';

import { Choice } from '../controls';
import { Dialog } from '../dialog';

// A smaller picture is enlarged by a whole factor, so that its pixels stay square.
const LEAST_SIDE = 64;
const ZOOMS = [1, 2, 4, 8, 16];

interface Props {
  data: Uint8Array;
  title: string;
}

/** The type is ours and never the file's, so the bytes cannot be opened as a page. */
function useAddress(data: Uint8Array, type: string): string {
  const address = useMemo(
    () => URL.createObjectURL(new Blob([data as BlobPart], { type })),
    [data, type],
  );
  useEffect(() => () => URL.revokeObjectURL(address), [address]);
  return address;
}

/** From a PNG's header, so that nothing moves when it has been decoded. */
function sizeOf({ buffer, byteOffset, length }: Uint8Array): [number, number] {
  const header = new DataView(buffer, byteOffset);
  return length < 24 ? [1, 1] : [header.getUint32(16), header.getUint32(20)];
}

export function Picture({ data, title }: Props): JSX.Element {
  const address = useAddress(data, 'image/png');
  const [zoom, setZoom] = useState<number | 'fit'>();
  const [width, height] = sizeOf(data);
  const factor = Math.ceil(LEAST_SIDE / Math.max(width, height));
  return (
    <>
      <button type="button" class="dx-picture-button" title="Zoom" onClick={() => setZoom('fit')}>
        <img
          src={address}
          alt={title}
          loading="lazy"
          width={width * factor}
          height={height * factor}
          data-enlarged={factor > 1}
        />
      </button>
      {zoom && (
        <Dialog title={title} onClose={() => setZoom(undefined)}>
          <div class="dx-controls">
            <Choice<number | 'fit'>
              label="Zoom"
              value={zoom}
              onChange={setZoom}
              options={[['fit', 'Fit'], ...ZOOMS.map((n): [number, string] => [n, `${n}×`])]}
            />
            <span class="dx-muted">
              {width} × {height} pixels
            </span>
          </div>
          <div class="dx-zoomed" tabIndex={0} data-fit={zoom === 'fit'}>
            <img
              src={address}
              alt={title}
              width={zoom === 'fit' ? undefined : width * zoom}
              data-enlarged={zoom !== 'fit' || width < 512}
            />
          </div>
        </Dialog>
      )}
    </>
  );
}

export function Clip({ data, title }: Props): JSX.Element {
  return (
    <audio controls preload="metadata" aria-label={title} src={useAddress(data, 'audio/wav')} />
  );
}
