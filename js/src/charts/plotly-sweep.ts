/** plotly.js with its scatter and parallel coordinates, loaded when a sweep is first plotted. */
import Plotly from 'plotly.js/lib/core';
import parcoords from 'plotly.js/lib/parcoords';

Plotly.register([parcoords]);

export default Plotly;
